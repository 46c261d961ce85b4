"""Findings as the API gives them: the fields of the JSON report, as attributes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, cast

from clshim.diagnose import finding as internal
from clshim.printable import printable
from clshim.report.report import Report
from clshim.trace import frames
from clshim.trace.sites import is_users

Severity = Literal["error", "warning", "note"]

_MOST_CALLERS = 5
_TEST_RUNNERS = ("/_pytest/", "/pluggy/", "/unittest/")


@dataclass(frozen=True, slots=True)
class Frame:
    """A place in the program. What is unknown is None, and Python code has no `module`."""

    function: str | None
    file: str | None
    line: int | None
    module: str | None


@dataclass(frozen=True, slots=True)
class Stack:
    """One path to a finding's calls, innermost frame first."""

    role: str  # created, retained, released, used...
    count: int
    frames: tuple[Frame, ...]


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that went wrong. `str()` gives it in full, for people."""

    kind: str
    severity: Severity
    message: str
    site: Frame | None
    object: str | None = field(repr=False)
    count: int | None = field(repr=False)
    bytes: int | None = field(repr=False)
    call: str | None = field(repr=False)
    advice: str = field(repr=False)
    examples: tuple[str, ...] = field(repr=False)
    stacks: tuple[Stack, ...] = field(repr=False)
    details: Mapping[str, Any] = field(repr=False, hash=False)
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


def findings_of(report: Report) -> list[Finding]:
    return [_finding(each, report.source_line(each)) for each in report.findings]


def _finding(finding: internal.Finding, source: str | None) -> Finding:
    return Finding(
        kind=finding.kind,
        severity=cast(Severity, str(finding.severity)),
        message=finding.message,
        site=_frame(finding.site) if finding.site else None,
        object=finding.object,
        count=finding.count,
        bytes=finding.bytes,
        call=finding.call,
        advice=finding.advice,
        examples=tuple(finding.examples),
        stacks=tuple(Stack(s.role, s.count, tuple(map(_frame, s.frames))) for s in finding.stacks),
        details=finding.details,
        _text="\n  ".join(map(printable, _lines(finding, source))),
    )


def _frame(frame: frames.Frame) -> Frame:
    return Frame(frame.function, frame.file, frame.line, frame.module)


def _lines(finding: internal.Finding, source: str | None) -> Iterator[str]:
    yield f"{finding.kind} ({finding.severity}): {finding.message}"
    if finding.site:
        yield f"in {frames.describe(finding.site)}"
    if source:
        yield f"    {source.strip()}"
    for first in finding.stacks[:1]:
        yield from (f"called by {frames.describe(caller)}" for caller in _callers(first))
        others = {(stack.role, stack.site): None for stack in finding.stacks}
        places = [(role, site) for role, site in others if site and role != first.role]
        yield from (f"{role} in {frames.describe(site)}" for role, site in places[:_MOST_CALLERS])
    yield from finding.evidence
    if finding.inference:
        yield finding.inference
    yield finding.advice


def _callers(stack: internal.Stack) -> list[frames.Frame]:
    outer = stack.frames[stack.frames.index(stack.site) + 1 :] if stack.site in stack.frames else ()
    within_test = takewhile(lambda f: not any(r in (f.file or "") for r in _TEST_RUNNERS), outer)
    return list(filter(is_users, within_test))[:_MOST_CALLERS]
