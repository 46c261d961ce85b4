"""Applies every rule to the failed calls of a finding, and adds what follows from them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clshim.diagnose.failures import (
    buffers,
    images,
    kernel_arguments,
    objects,
    programs,
    regions,
    work_sizes,
)
from clshim.diagnose.failures.arguments import shown_arguments
from clshim.diagnose.failures.call import FailedCall, Reason
from clshim.diagnose.finding import Finding
from clshim.diagnose.incidents import Incident, incidents_of
from clshim.diagnose.wording import place, times
from clshim.model.tables import IncidentKind
from clshim.opencl.errors import error_name

RULES = [
    rule
    for module in (objects, programs, kernel_arguments, work_sizes, buffers, images, regions)
    for rule in module.RULES
]
_MOST_INCIDENTS, _MOST_OTHERS = 16, 3


@dataclass(frozen=True)
class Explanation:
    call: FailedCall
    reasons: list[Reason]  # those that the call's error stands for come first

    @property
    def reason(self) -> Reason | None:
        return self.reasons[0] if self.reasons else None


def _described(incident: Incident) -> Iterator[FailedCall]:
    """The calls that the shim described: none in an old trace, or past its limit."""
    process = incident.process
    if incident.kind == IncidentKind.FAILED_CALL:
        rows = process.involved[process.involved.incident_call == incident.first_call]
        for note_id in dict.fromkeys(rows.note.tolist()):
            if note := process.notes.failures.get(note_id):
                yield FailedCall(incident, note, rows[rows.note == note_id])


def _explain(call: FailedCall) -> Explanation:
    reasons = [reason for rule in RULES for reason in rule(call)]
    return Explanation(call, sorted(reasons, key=lambda it: call.error not in it.errors.split()))


def explanations(group: list[Incident]) -> list[Explanation]:
    """Those of the group's first incident come first. Empty where that one has none."""
    found = [_explain(call) for each in group[:_MOST_INCIDENTS] for call in _described(each)]
    return found if found and found[0].call.incident is group[0] else []


def _pattern(reason: Reason) -> str:
    """A loop's failures differ only in their numbers."""
    return re.sub(r"0x\w+|\d+", "", reason.text)


def have_one_reason(group: list[Incident], explained: list[Explanation]) -> bool:
    """As far as the trace tells. A helper's line can fail for several."""
    outcomes = {(incident.call, incident.status) for incident in group}
    patterns = {each.reason and _pattern(each.reason) for each in explained}
    return len(outcomes) == 1 and len(patterns) <= 1


def with_reason(statement: str, reason: str, is_of_all: bool) -> str:
    return f"{statement}: {'' if is_of_all else 'in one call, '}{reason}."


def add_evidence(finding: Finding, explained: list[Explanation]) -> None:
    """All but the first reason's text and advice, which the check words in its own way."""
    if not explained:
        return
    call, reasons = explained[0].call, explained[0].reasons
    evidence = list(reasons[0].facts) if reasons else []
    if reasons and call.error not in reasons[0].errors.split():
        evidence.append(f"The specification's error for that is {reasons[0].errors.split()[0]}.")
    evidence += [f"Also, {reason.text}." for reason in reasons[1 : 1 + _MOST_OTHERS]]
    texts = [reason.text for reason in reasons]
    distinct: dict[object, str] = {}
    for each in explained:
        if each.reason:
            distinct.setdefault(
                (_pattern(each.reason), each.call.get("arg_index")), each.reason.text
            )
    later = [text for text in distinct.values() if text not in texts][:_MOST_OTHERS]
    evidence += [f"Another time, {text}." for text in later]
    if arguments := shown_arguments(call):
        if not reasons and finding.kind == "failed-call":
            evidence.append("The arguments break none of the rules that clshim checks.")
        listing = ", ".join(f"{name}={value}" for name, value in arguments.items())
        which = "first call" if (finding.count or 0) > 1 else "call"
        evidence.append(f"The {which} was {call.name}({listing}).")
    finding.evidence += evidence
    finding.details |= {"arguments": arguments, "reasons": texts + later}
    if call.note.build_log:
        finding.details["log"] = call.note.build_log


def consequences(group: list[Incident]) -> list[Incident]:
    """The failures that only follow from the group's."""
    causes = {(each.process, each.first_call + 1) for each in group}
    return [
        incident
        for process in dict.fromkeys(each.process for each in group)
        if process.incidents.cause[process.incidents.kind == IncidentKind.FAILED_CALL].any()
        for incident in incidents_of(process, IncidentKind.FAILED_CALL)
        if (process, incident.cause) in causes
    ]


def add_consequences(finding: Finding, following: list[Incident]) -> None:
    counts: dict[tuple[str, str, str], int] = {}
    for incident in following:
        key = incident.call, place(incident.site()), error_name(incident.status)
        counts[key] = counts.get(key, 0) + incident.count
    for (call, where, error), count in list(counts.items())[: 2 * _MOST_OTHERS]:
        finding.evidence.append(
            f"As a result, {call} in {where} failed {times(count)} with {error}."
        )
    if counts:
        finding.details["consequences"] = [
            {"call": call, "place": where, "error": error, "count": count}
            for (call, where, error), count in counts.items()
        ]
