"""The report as a file of suppressions that hides today's errors and warnings."""

from collections.abc import Iterator

from clshim.gate.gate import propose
from clshim.gate.suppressions import MAX_BYTES
from clshim.printable import printable
from clshim.report.report import Report, sources_of
from clshim.report.summary import title

_CALLER_LIMITS = (None, 8, 4, 2, 1, 0)  # each is tried where the one before gives too large a file


def render(report: Report) -> str:
    for most_callers in _CALLER_LIMITS:
        text = "".join(f"{line}\n" for line in dict.fromkeys(_lines(report, most_callers)))
        if len(text.encode(errors="surrogateescape")) <= MAX_BYTES:
            break
    return text


def _lines(report: Report, most_callers: int | None) -> Iterator[str]:
    if most_callers is not None:
        yield "# Whole stacks would not fit in one file: the lines that end in * hide any caller."
    yield from map(str, report.skips)
    source_of = sources_of(report.model)
    for finding in (part for each in report.alarms for part in each.parts or [each]):
        if finding.severity:
            proposals = propose(finding, source_of, most_callers)
            yield f"# {printable(title(finding))}{'' if proposals else ' cannot be suppressed'}"
            yield from map(str, proposals)
