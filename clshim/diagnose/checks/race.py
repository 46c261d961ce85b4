"""race: conflicting uses of memory, or of a kernel's arguments, with no order between them."""

import re
from collections.abc import Sequence

from clshim.diagnose.accesses import argument_name, command_of, saw_every_call
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, calls_in, finding_of
from clshim.diagnose.kernel_faults import was_recorded as was_recorded
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.wording import place, times
from clshim.model.model import Model
from clshim.model.tables import Access, AccessMode, IncidentKind

_VERBS = {AccessMode.READ: "reads", AccessMode.MAY_WRITE: "may write", AccessMode.WRITE: "writes"}


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    def groups(kind: IncidentKind) -> list[list[Incident]]:
        return by_site(model, kind, wanted=saw_every_call, by_type=False)

    return [
        *map(_unordered, _join_mirrored(groups(IncidentKind.RACE))),
        *map(_while_mapped, groups(IncidentKind.USED_WHILE_MAPPED)),
        *map(_argument_replaced, groups(IncidentKind.ARGUMENT_REPLACED)),
    ]


def _join_mirrored(groups: list[list[Incident]]) -> list[list[Incident]]:
    """In a loop, two unordered lines each come after the other. That is one cause."""
    joined: list[list[Incident]] = []
    by_lines: dict[tuple[int, int], list[Incident]] = {}
    for group in groups:
        pairs = [
            (each.process.site_id(each.stack), each.process.site_id(each.earlier_stack))
            for each in group
        ]
        if mirror := next((by_lines[b, a] for a, b in pairs if (b, a) in by_lines), None):
            mirror += group
        else:
            joined.append(group)
            by_lines |= dict.fromkeys(pairs, group)
    return joined


def _finding(group: list[Incident], message: str, advice: str, other_role: str) -> Finding:
    is_certain = any(incident.is_certain for incident in group)
    severity = Severity.ERROR if is_certain else Severity.WARNING
    finding = finding_of(group, "race", severity, message, advice)
    tally = StackTally()
    for incident in group:
        tally.add(other_role, incident.process, incident.earlier_stack, incident.count)
    finding.stacks += tally.stacks()
    return finding


def _of_memory(group: list[Incident], message: str, advice: str, other_role: str) -> Finding:
    first = group[0]
    finding = _finding(group, re.sub("^kernel", "Kernel", message), advice, other_role)
    launches = [access for access in (first.later, first.earlier) if access.is_launch]
    if launches:
        finding.details["kernel"] = first.process.text(launches[0].kernel_name)
        finding.details["argument"] = launches[0].argument
    if finding.severity == Severity.WARNING:
        finding.inference = (
            "The parameter is not const, so the kernel may write to it. If it only reads, declare "
            "it const; if the two use different parts, give each a sub-buffer."
        )
    return finding


def _memory(incident: Incident, access: Access) -> str:
    name = incident.process.object_name(incident.object_type or "mem", access.object)
    return name + f" as {argument_name(incident.process, access)}" * access.is_launch


def _queue(incident: Incident, access: Access) -> str:
    name = incident.process.object_name("queue", access.queue)
    return name if access.queue else "its queue"


def _deed(incident: Incident, access: Access) -> str:
    """Such as `kernel scale, in main at a.c:3 on queue#1, may write mem#2 as argument 0`."""
    verb = _VERBS[AccessMode(access.mode)]
    if "Map" in access.call or "Unmap" in access.call:
        verb = "unmaps" if "Unmap" in access.call else "maps"
    return (
        f"{command_of(incident.process, access)}, in {place(incident.site(access.stack))} on "
        f"{_queue(incident, access)}, {verb} {_memory(incident, access)}"
    )


def _unordered(group: list[Incident]) -> Finding:
    group = sorted(group, key=lambda incident: not incident.is_certain)
    first = group[0]
    later, earlier = (command_of(first.process, each) for each in (first.later, first.earlier))
    shares_queue = first.later.queue == first.earlier.queue != 0
    where = (
        f"on the out-of-order {_queue(first, first.later)}" if shares_queue else "on another queue"
    )
    otherwise = (
        "or enqueue clEnqueueBarrierWithWaitList between them"
        if shares_queue
        else f"and flush {_queue(first, first.earlier)}; or use one in-order queue for both"
    )
    finding = _of_memory(
        group,
        f"{later} was enqueued {times(calls_in(group))} with nothing to order it after {earlier} "
        f"{where}, which uses the same memory.",
        f"Take the event of {earlier} in {place(first.site(first.earlier_stack))} and put it in "
        f"this command's wait list, {otherwise}.",
        "earlier",
    )
    finding.evidence = [
        f"First, {_deed(first, first.earlier)}.",
        f"Then {_deed(first, first.later)}.",
        "No event, barrier or wait lies between them.",
    ]
    if first.later.object != first.earlier.object:
        finding.evidence.append("The two overlap within one buffer.")
    return finding


def _while_mapped(group: list[Incident]) -> Finding:
    group = sorted(group, key=lambda incident: not incident.is_certain)
    first = group[0]
    purpose = "reading" if first.earlier.mode == AccessMode.READ else "writing"
    finding = _of_memory(
        group,
        f"{command_of(first.process, first.later)} was enqueued {times(calls_in(group))} on memory "
        f"that was still mapped for {purpose}.",
        "Unmap it first, and map it again afterwards. A driver that copies mapped memory gives "
        "one side stale data.",
        "mapped",
    )
    finding.evidence = [
        f"First, {_deed(first, first.earlier)}.",
        f"Before any unmap, {_deed(first, first.later)}.",
    ]
    return finding


def _argument_replaced(group: list[Incident]) -> Finding:
    first = group[0]
    kernel, argument = first.process.text(first.name), argument_name(first.process, first.later)
    finding = _finding(
        group,
        f"Kernel {kernel or '(unnamed)'} was launched {times(calls_in(group))} after another "
        f"thread had overwritten {argument}.",
        "Give each thread a kernel of its own, from clCreateKernel or clCloneKernel, or hold a "
        "lock from the first clSetKernelArg until the launch has returned.",
        "overwritten",
    )
    finding.evidence = [
        f"The launching thread set it in {place(first.site(first.later.stack))}.",
        f"Another thread then set a different value in {place(first.site(first.earlier_stack))}.",
    ]
    finding.details = {"kernel": kernel, "argument": first.index}
    return finding
