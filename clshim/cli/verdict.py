"""The gate: which findings fail a run, and with what status."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `clshim trace` imports this module before it starts its program
    from clshim.diagnose.finding import Finding


def add_verdict_arguments(parser: argparse.ArgumentParser) -> None:
    gate = parser.add_argument_group("as a gate")
    gate.add_argument(
        "--error-exitcode",
        metavar="N",
        type=_exit_status,
        help="exit with N instead of 0 on a finding, or on a run that was not seen whole",
    )
    gate.add_argument(
        "--fail-on",
        choices=["warning", "error"],
        type=str.lower,
        default="warning",
        help="the least severity that counts (default: %(default)s)",
    )
    gate.add_argument(
        "--suppressions",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="ignore the findings that match its lines, such as leak:load_texture",
    )


def _exit_status(text: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 10 and int(text) <= 255):
        raise argparse.ArgumentTypeError(f"'{text}' is not an exit status from 0 to 255")
    return int(text)


def check_verdict_arguments(arguments: argparse.Namespace) -> None:
    """Read the suppressions into `arguments.patterns`, so that a bad file fails before the run."""
    arguments.patterns = []
    for path in arguments.suppressions:
        from clshim.diagnose.suppressions import read_suppressions

        arguments.patterns += read_suppressions(path)


def gate_status(findings: list[Finding], arguments: argparse.Namespace) -> int:
    from clshim.diagnose.finding import UNSEEN_KINDS, Severity

    least = Severity[arguments.fail_on.upper()]
    fails = any(each.severity >= least or each.kind in UNSEEN_KINDS for each in findings)
    return (arguments.error_exitcode or 0) if fails else 0


def conclude(path: Path, arguments: argparse.Namespace, status: int, summary: bool) -> int:
    """Report on a run that has just ended with `status`, and give the status to exit with."""
    if not summary and (status or not arguments.error_exitcode):
        return status
    from clshim.cli.loading import load_report
    from clshim.report import text

    report = load_report(path, arguments.patterns)
    if summary:
        sys.stderr.write(text.render(report))
    return status or gate_status(report.findings, arguments)
