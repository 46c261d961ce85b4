"""Sentences on memory that could have been released sooner, and on who filled a device."""

from collections import Counter

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding
from clshim.diagnose.incidents import Incident
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.wording import place
from clshim.model.columns import tuples
from clshim.model.idle_storage import IdleObjects, IdleStorage
from clshim.model.process import Process
from clshim.opencl.functions import function_name
from clshim.opencl.types import OBJECT_TYPES, noun

MOST_HOLDERS = 4  # call sites, in the evidence
MOST_SAVINGS = 4
MOST_HOLDER_STACKS = 16
_LEAST_SHARE = 0.01  # of the live bytes, for a saving to be named


def object_type(process: Process, series: int) -> str:
    return OBJECT_TYPES[int(process.series.kind[series])]


def subject(storage: IdleStorage, idle: IdleObjects) -> str:
    """Such as `mem#3 (8 MiB)`, or `4 memory objects (32 MiB)`."""
    series = int(storage.process.origins.series[idle.origin])
    many = units.counted(idle.count, noun(object_type(storage.process, series)))
    return f"{storage.name_of(idle) if idle.count == 1 else many} ({units.size(idle.bytes)})"


def call_at(process: Process, stack: int) -> str:
    """Such as `clFinish in main at app.c:12`."""
    call = function_name(int(process.stack_tallies.function[stack])) if stack else "a call"
    return f"{call} in {place(process.site(stack))}"


def release_point(process: Process, idle: IdleObjects) -> str:
    """Such as `could go after clFinish in ..., which ended the last use, by ...`."""
    text = f"could go after {call_at(process, idle.finished_stack)}"
    if idle.used_stack == idle.finished_stack:
        return f"{text}, the last use"
    return f"{text}, by when the last use, {call_at(process, idle.used_stack)}, had finished"


def add_holders(finding: Finding, incident: Incident, missing_bytes: int) -> None:
    """For a full device. `missing_bytes` is by how much the request exceeded its memory."""
    process = incident.process
    storage = IdleStorage(process, with_live=True)
    holders, idle = storage.at_failure(incident.first_call)
    origins, sites = process.origins, process.series.site
    counts, sizes, tally = Counter[int](), Counter[int](), StackTally()
    holders = holders[np.argsort(-holders.bytes, kind="stable")]
    for rank, (origin, count, size) in enumerate(
        tuples(holders.origin, holders.count, holders.bytes)
    ):
        counts[int(origins.series[origin])] += count
        sizes[int(origins.series[origin])] += size
        if rank < MOST_HOLDER_STACKS:
            tally.add("holder", process, origins.stack[origin], count, size)
    finding.stacks += sorted(tally.stacks(), key=lambda stack: -stack.bytes)
    finding.evidence += [
        f"{units.size(size)} was held by "
        f"{units.counted(counts[series], noun(object_type(process, series)))} from "
        f"{place(process.sites[sites[series]])}."
        for series, size in sizes.most_common(MOST_HOLDERS)
    ]
    _add_savings(finding, storage, idle, missing_bytes, incident.live_bytes)


def _add_savings(
    finding: Finding, storage: IdleStorage, idle: list[IdleObjects], missing: int, live: int
) -> None:
    process = storage.process
    named = [each for each in idle if each.bytes >= _LEAST_SHARE * live]
    named = sorted(named, key=lambda each: -each.bytes)[:MOST_SAVINGS]
    if not named:
        return
    for each in named:
        fate = release_point(process, each) if each.is_used else "had not been used yet"
        created = place(process.site(process.origins.stack[each.origin]))
        finding.evidence.append(f"{subject(storage, each)} from {created} {fate}.")
    # What had not been used yet may be just what the failed work was for.
    if not (total := sum(each.bytes for each in named if each.is_used)):
        return
    finding.details["idle_bytes"] = total
    enough = ", enough for this request" if 0 < missing <= total else ""
    guess = (
        f"Releasing those after their last use frees {units.size(total)}{enough}, unless the "
        "program would have gone on to use them again."
    )
    finding.inference = " ".join(filter(None, [finding.inference, guess]))
