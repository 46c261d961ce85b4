"""A report in a sentence, and a finding in a few words."""

import itertools
from collections import Counter

from clshim import units
from clshim.diagnose.finding import Finding
from clshim.diagnose.kinds import Tag
from clshim.diagnose.wording import listed, process_name
from clshim.model.process import Ending
from clshim.model.totals import total_calls
from clshim.report.coverage import coverage
from clshim.report.report import Report
from clshim.trace.symbols.frames import describe

UNSEEN_WHEN_ATTACHED = (
    "Attaching cannot see older objects, calls through function pointers that were fetched "
    "earlier, or child processes."
)
TRUNCATED = "(outer frames left out)"  # stands at the outer end of a stack that is not whole


def verdict(report: Report) -> str:
    """The outcome, and for a clean run what that does and does not cover."""
    sentences = [outcome(report)] + [str(coverage(report.model))] * (not report.alarms)
    if any(part.is_attached for part in report.model.parts):
        sentences.append(UNSEEN_WHEN_ATTACHED)
    return " ".join(sentences)


def outcome(report: Report) -> str:
    """Such as `1 error and 2 warnings in 1,012 OpenCL calls.`"""
    calls = total_calls(report.model)
    alarms = report.alarms
    window = report.model.window
    if not calls and (not window or any(finding.kind == "no-calls" for finding in alarms)):
        return "The run cannot be called clean: no OpenCL call was seen."
    scope = units.counted(calls, "OpenCL call")
    if len(report.model.processes) > 1:
        scope += f" by {units.counted(len(report.model.processes), 'process')}"
    endings = {process.ending for process in report.model.processes}
    if window:
        scope += f" {window}"
    elif Ending.RUNNING in endings:
        scope += " so far"
    if alarms and all(finding.has(Tag.UNSEEN) for finding in alarms):
        return f"The run cannot be called clean: only part of it was seen ({scope})."
    if alarms:
        return f"{tally(alarms)} in {scope}."
    if report.suppressed:
        return (
            f"No errors or warnings in {scope}, apart from {len(report.suppressed):,} suppressed."
        )
    if unjudged := [process for process in report.model.processes if not process.has_exited]:
        was_signalled = any(run.signal for run in report.model.runs)
        if len(unjudged) < len(report.model.processes) or not was_signalled:
            names = listed(map(process_name, unjudged), 2)
            why = f"a signal ended {names} before leaks could show"
            return f"No errors or warnings in {scope}, but {why}."
        return f"No errors or warnings in {scope}, but leaks show only when a program exits."
    if any(finding.kind == "leak" for finding in report.findings):  # only a note
        return f"No errors or warnings in {scope}."
    return f"No leaks found in {scope}."


def peak_caveat(report: Report) -> str:
    """Follows the peak's size, where a backlog took more memory than the program itself held."""
    has_backlog = any(each.kind == "backlog" and each.bytes for each in report.alarms)
    return ", not counting released memory that was still queued" * has_backlog


def tally(findings: list[Finding]) -> str:
    """Such as `1 error and 2 warnings`."""
    counts = sorted(Counter(finding.severity for finding in findings).items(), reverse=True)
    return listed([units.counted(count, str(severity)) for severity, count in counts])


def ranges(name: str, numbers: list[int]) -> str:
    """Such as `rank 2` or `ranks 0-3, 8`."""
    ordered = sorted(set(numbers))
    steps = itertools.groupby(enumerate(ordered), key=lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in steps]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"{name}{'s' * (len(ordered) > 1)} {', '.join(spans)}"


def title(finding: Finding) -> str:
    """Such as `leak: 499 events from main at app.c:17`. It may hold any character."""
    place = describe(finding.site) if finding.site else ""
    subject = " from ".join(filter(None, [amount(finding) or finding.call, place]))
    return f"{finding.kind}: {subject}" if subject else finding.kind


def amount(finding: Finding) -> str:
    """Such as `12 memory objects (96 MiB)`, or nothing for a finding that has no measure."""
    count = units.counted(finding.count, finding.unit) if finding.count and finding.unit else ""
    size = units.size(finding.bytes) if finding.bytes else ""
    return f"{count} ({size})" if count and size else count or size
