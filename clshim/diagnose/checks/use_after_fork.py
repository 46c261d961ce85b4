"""use-after-fork: a forked child used its parent's OpenCL state."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.incidents import Incident, calls_in, finding_of, incidents_of
from clshim.diagnose.kinds import Tag
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.wording import listed, place, process_name, times
from clshim.model.model import Model
from clshim.model.process import Ending, Process
from clshim.model.tables import IncidentKind, Kind
from clshim.opencl.errors import ERROR_NAMES, error_name
from clshim.opencl.functions import Trait
from clshim.opencl.types import noun

_INFERENCE = (
    "A driver's threads and device connections do not survive fork, so the child's calls may fail "
    "or hang."
)
_ADVICE = (
    "Fork before the first OpenCL call, even one that only lists devices, or let the child exec "
    "(in Python, use multiprocessing's 'spawn')."
)
_DESTRUCTOR_ADVICE = (
    "A child that has no use for OpenCL should leave by _exit, which runs no destructors."
)
# What a driver that has lost its devices answers. Other errors are the call's own fault.
_LOST_DRIVER = {
    "CL_DEVICE_NOT_AVAILABLE",
    "CL_DEVICE_NOT_FOUND",
    "CL_INVALID_DEVICE",
    "CL_INVALID_PLATFORM",
    "CL_OUT_OF_HOST_MEMORY",
    "CL_OUT_OF_RESOURCES",
    "CL_PLATFORM_NOT_FOUND_KHR",
}


@dataclass(frozen=True)
class _Child:
    process: Process
    parent: Process | None  # the ancestor that started the driver, if the trace has it
    inherited: list[Incident]  # its calls on handles that it did not create
    failures: list[Incident]  # from the first that the fork explains

    @property
    def is_stuck(self) -> bool:
        return bool(self.process.in_flight) and self.process.ending != Ending.RUNNING


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    """One finding for each line that started a driver before a fork."""
    groups = defaultdict(list)
    for process in model.processes:
        if process.header.forked and process.first_call:
            child = _examine(model, process)
            groups[_starting_site(child.parent)].append(child)
    return [_finding(children) for children in groups.values()]


def unexplained(findings: list[Finding], earlier: Sequence[Finding]) -> list[Finding]:
    """Leaves out the findings that only follow from the failures that a fork caused."""
    forks = [each for each in earlier if each.kind == "use-after-fork"]
    return [each for each in findings if not any(_explains(fork, each) for fork in forks)]


def _explains(fork: Finding, later: Finding) -> bool:
    if not later.has(Tag.AFTER_FORK) or not later.subjects:
        return False
    broke_ns = {at.process: at.time_ns or 0 for at in fork.subjects}
    return all(
        at.process in fork.details["broken_processes"]
        and (at.time_ns is None or at.time_ns >= broke_ns[at.process])
        for at in later.subjects
    )


def _starting_site(parent: Process | None) -> int | None:
    return parent.site_id(parent.first_call.stack) if parent and parent.first_call else None


def _examine(model: Model, process: Process) -> _Child:
    parent = _parent_of(model, process)
    inherited = list(incidents_of(process, IncidentKind.UNKNOWN_HANDLE))
    on_inherited = {incident.stack for incident in inherited}
    failures = _failures(process)
    for index, failure in enumerate(failures):
        if failure.stack in on_inherited or _shows_lost_driver(failure, parent):
            return _Child(process, parent, inherited, failures[index:])
    return _Child(process, parent, inherited, [])


def _failures(process: Process) -> list[Incident]:
    failures = incidents_of(process, IncidentKind.FAILED_CALL, IncidentKind.FAILED_COMMAND)
    return sorted(failures, key=lambda incident: incident.first_ns)


def _parent_of(model: Model, child: Process) -> Process | None:
    """The process in between may have left no file, as when a daemon forks twice."""
    header = child.header
    older = [
        process
        for process in model.processes
        if process.part is child.part
        and process.header.host == header.host
        and process.header.start_wall_ns < header.start_wall_ns
    ]
    if parents := [process for process in older if process.header.pid == header.parent_pid]:
        return _parent_of(model, parents[-1]) if parents[-1].header.forked else parents[-1]
    alike = [p for p in older if p.header.command == header.command and not p.header.forked]
    return alike[0] if len(alike) == 1 else None


def _shows_lost_driver(failure: Incident, parent: Process | None) -> bool:
    process, status = failure.process, failure.status
    is_vendors = status < 0 and status not in ERROR_NAMES
    if error_name(status) not in _LOST_DRIVER and not is_vendors:
        return False
    if Trait.ALLOCATES in failure.traits and failure.size:
        return False  # the size may be to blame
    if parent and any((f.call, f.status) == (failure.call, status) for f in _failures(parent)):
        return False
    totals = process.totals
    if Trait.PROBE in failure.traits:  # correct programs look for devices that are not there
        return not totals.created[Kind.CONTEXT] and process.exit_code != 0
    return not totals.waits  # a driver that has finished commands in the child works there


def _finding(children: list[_Child]) -> Finding:
    if any(child.inherited or child.failures for child in children):
        finding = _misuse([child for child in children if child.inherited or child.failures])
    else:
        finding = _inherited_driver(children)
    finding.inference = _INFERENCE
    parent = children[0].parent
    if parent and (start := parent.first_call):
        tally = StackTally()
        tally.add("parent", parent, start.stack)
        finding.stacks += tally.stacks()
        finding.details["parent_call"] = start.function
        site = place(parent.site(start.stack))
        finding.evidence.append(
            f"The parent's first OpenCL call, before the fork, was {start.function} in {site}."
        )
    return finding


def _misuse(children: list[_Child]) -> Finding:
    group = [incident for child in children for incident in child.inherited or child.failures]
    first, failures = group[0], [failure for child in children for failure in child.failures]
    if children[0].inherited:
        alike = [i for i in group if (i.call, i.object_type) == (first.call, first.object_type)]
        message = (
            f"A forked child called {first.call} {times(calls_in(alike))} on its parent's "
            f"{noun(first.object_type or '')}."
        )
    else:
        message = (
            f"{first.call} failed with {error_name(first.status)} in a child that was forked "
            "after its parent had used OpenCL."
        )
    finding = finding_of(group, "use-after-fork", Severity.ERROR, message, _ADVICE)
    if users := [process_name(child.process) for child in children if child.inherited]:
        finding.advice += f" {_DESTRUCTOR_ADVICE}"
        finding.evidence.append(
            f"{listed(users)} never created that handle, and did not exec after the fork."
        )
    if len(calls := dict.fromkeys(incident.call for incident in group)) > 1:
        finding.evidence.append(f"The calls concerned are {listed(calls)}.")
    if failures:
        finding.details["error"] = error_name(failures[0].status)
    if failures and users:
        finding.evidence.append(f"{failures[0].call} failed with {finding.details['error']}.")
    finding.details["broken_processes"] = [
        child.process.number for child in children if child.failures or child.is_stuck
    ]
    return finding


def _inherited_driver(children: list[_Child]) -> Finding:
    """With objects of its own, a child may get away with it. It is a warning once one has not."""
    stuck = [child.process for child in children if child.is_stuck]
    process = stuck[0] if stuck else children[0].process
    call = process.in_flight[-1] if stuck else process.first_call
    assert call
    tally = StackTally()
    tally.add("called", process, call.stack)
    count = sum(child.process.reader.calls_read for child in children)
    return Finding(
        "use-after-fork",
        Severity.WARNING if stuck else Severity.NOTE,
        f"{units.counted(len(children), 'forked process')} made {units.counted(count, 'call')} "
        "into a driver that the parent had already started.",
        _ADVICE,
        count=count,
        call=call.function,
        site=process.site(call.stack),
        evidence=[f"{process_name(process)} never returned from {call.function}."] * bool(stuck),
        stacks=tally.stacks(),
        details={"broken_processes": [each.number for each in stuck]},
        subjects=[
            Subject(
                child.process.number,
                time_ns=child.process.in_flight[-1].start_ns if child.is_stuck else None,
            )
            for child in children
        ],
    )
