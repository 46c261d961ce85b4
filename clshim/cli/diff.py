"""Say what is fixed, new, better or worse between two traces.

Sites are matched across a rebuild, though addresses, line numbers and folders have moved.
As a gate, only what is new or worse fails, or a NEW that was not seen whole.

examples:
  clshim diff before.clshim after.clshim
  clshim diff main.clshim branch.clshim --error-exitcode 1
"""

import argparse
import sys
from pathlib import Path

from clshim.cli import verdict
from clshim.cli.loading import add_sysroot_argument, load_report
from clshim.cli.messages import say
from clshim.cli.output import open_text_output, unless_reader_leaves


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", type=Path, help="the trace to compare with")
    parser.add_argument("new", metavar="NEW", type=Path, help="the trace to judge")
    add_sysroot_argument(parser)
    parser.add_argument(
        "--format",
        choices=["text", "json"],
        type=str.lower,
        default="text",
        help="(default: %(default)s)",
    )
    parser.add_argument("--all", action="store_true", help="as text, show every finding and stack")
    verdict.add_verdict_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from clshim.gate.baseline import known_to
    from clshim.report.text import comparison, lines

    verdict.check_verdict_arguments(arguments)
    old, new = (load_report(path, arguments.patterns) for path in (arguments.old, arguments.new))
    diff = comparison.Diff(old, new)
    with unless_reader_leaves(), open_text_output(None) as output:
        if arguments.format == "json":
            output.write(comparison.render_json(diff))
        else:
            text = comparison.text_lines(diff, whole=arguments.all)
            output.write(lines.formatted_for(sys.stdout, text))
    failing = diff.comparison.regressions
    if arguments.known:
        changes = known_to(arguments.known, new.model, new.findings)
        excused = {id(change.new) for change in changes if not change.is_worse}
        if count := sum(id(finding) in excused for finding in failing):
            say(f"the baseline excuses {count:,} of the findings that are new or worse")
        failing = [finding for finding in failing if id(finding) not in excused]
    return verdict.gate_status(failing, arguments)
