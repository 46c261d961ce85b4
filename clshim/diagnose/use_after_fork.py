"""use-after-fork: a forked child used its parent's OpenCL state."""

from collections.abc import Sequence

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.incidents import Incident, by_site, calls_in, finding_of
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.wording import listed, process_name, times
from clshim.model.model import Model
from clshim.model.process import Ending, Process
from clshim.opencl.functions import function_name
from clshim.opencl.types import noun
from clshim.trace.layout import lib

_INFERENCE = "A driver's threads and device connections do not survive fork, so a call may hang."
_ADVICE = (
    "Fork before the first OpenCL call, or let the child exec (in Python, use multiprocessing's "
    "'spawn'). A child that has no use for OpenCL should leave by _exit, which runs no destructors."
)


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = by_site(model, lib.INCIDENT_UNKNOWN_HANDLE, wanted=lambda it: it.process.header.forked)
    accused = {incident.process for group in groups for incident in group}
    others = [
        process
        for process in model.processes
        if process.header.forked and process not in accused and process.tables.stacks["calls"].any()
    ]
    return [*map(_inherited_objects, groups), *([_inherited_driver(others)] if others else [])]


def _inherited_objects(group: list[Incident]) -> Finding:
    first = group[0]
    message = (
        f"A forked child called {first.call} {times(calls_in(group))} on its parent's "
        f"{noun(first.object_type or '')}."
    )
    finding = finding_of(group, "use-after-fork", Severity.ERROR, message, _ADVICE)
    children = listed(process_name(incident.process) for incident in group)
    finding.evidence = [f"{children} never created that handle, and did not exec after the fork."]
    finding.inference = _INFERENCE
    return finding


def _inherited_driver(children: list[Process]) -> Finding:
    """With objects of its own, a child may get away with it. It is a warning once one has not."""
    stuck = [child for child in children if child.in_flight and child.ending != Ending.RUNNING]
    child = (stuck or children)[0]
    stacks = child.tables.stacks
    stack = child.in_flight[-1].stack if stuck else int(stacks["calls"].nonzero()[0][0])
    call = child.in_flight[-1].function if stuck else function_name(int(stacks["function"][stack]))
    tally = StackTally()
    tally.add("called", child, stack)
    count = sum(each.reader.calls_read for each in children)
    return Finding(
        "use-after-fork",
        Severity.WARNING if stuck else Severity.NOTE,
        f"{units.counted(len(children), 'forked process')} made {units.counted(count, 'call')} "
        "into a driver that the parent had already started.",
        _ADVICE,
        count=count,
        call=call,
        site=child.sites[child.site_id(stack)],
        evidence=[f"{process_name(child)} never returned from {call}."] if stuck else [],
        inference=_INFERENCE,
        stacks=tally.stacks(),
        subjects=[Subject(each.number) for each in children],
    )
