"""Say what went wrong in a traced run, and on which line.

examples:
  clshim report
  clshim report run.clshim -o report.html
  clshim report --format json --error-exitcode 1
"""

import argparse
import importlib
from pathlib import Path

from clshim.cli.loading import add_trace_argument, load_report, trace_path
from clshim.cli.output import open_text_output
from clshim.cli.verdict import add_verdict_arguments, check_verdict_arguments, gate_status

# Each module of clshim.report named here has `render(report) -> str`.
FORMATS = {"text": "text", "json": "json_report", "html": "html"}
ENDINGS = {".json": "json", ".html": "html", ".htm": "html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_argument(parser)
    parser.add_argument(
        "--format",
        choices=FORMATS,
        type=str.lower,
        help="(default: by FILE's ending, or else text)",
    )
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write to this file")
    add_verdict_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_verdict_arguments(arguments)
    ending = arguments.output.suffix.lower() if arguments.output else ""
    module = FORMATS[arguments.format or ENDINGS.get(ending, "text")]
    with open_text_output(arguments.output) as output:
        report = load_report(trace_path(arguments), arguments.patterns)
        output.write(importlib.import_module(f"clshim.report.{module}").render(report))
    return gate_status(report.findings, arguments)
