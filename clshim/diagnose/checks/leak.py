"""leak: the process exited holding references."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Stack, Subject
from clshim.diagnose.incidents import MOST_EXAMPLES
from clshim.diagnose.shares import process_shares
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.trends.forecast import outlook
from clshim.diagnose.trends.object_cost import object_cost
from clshim.diagnose.wording import listed, place, times
from clshim.model.columns import Array, sums_by
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.retention import retention_of
from clshim.model.tables import ExitPath, Kind, LinkKind, Links
from clshim.opencl.functions import function_name, release_function
from clshim.opencl.types import OBJECT_TYPES, noun
from clshim.trace.symbols.frames import Frame

_SET_UP_ONCE = (Kind.CONTEXT, Kind.QUEUE, Kind.PROGRAM, Kind.KERNEL)
_FORKING_FILES = ("multiprocessing/popen_fork.py", "multiprocessing/forkserver.py")
_HISTORY = {"retained": LinkKind.RETAINED, "released": LinkKind.RELEASED}


@dataclass(frozen=True)
class _Leaked:
    """What one site leaked in one process."""

    process: Process
    series: int
    rows: Array  # of process.objects, oldest first
    bytes: Array  # that each keeps alive
    kept: Array  # the rows of released objects that they keep alive
    history: Links  # their retains and releases

    @cached_property
    def is_repeated(self) -> bool:
        objects, first, last = self.process.objects, self.rows[0], self.rows[-1]
        calls = objects.created_call
        return bool(calls[first] != calls[last] or objects.references[first] > 2)


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = defaultdict(list)
    for process in model.processes:
        if process.has_exited and process.totals.objects:
            for leaked in _by_series(process):
                if not leaked.is_repeated and _is_worker_global(process, leaked.rows):
                    continue
                series = process.series[leaked.series]
                groups[series.site, OBJECT_TYPES[series.kind]].append(leaked)
    return [_finding(model, site, kind, group) for (site, kind), group in groups.items()]


def _by_series(process: Process) -> Iterator[_Leaked]:
    held = retention_of(process)
    series_of = process.origins.series[process.objects.origin]
    links = process.links[np.isin(process.links.kind, list(_HISTORY.values()))]
    links = links[process.objects.references[links.owner] > 0]
    kept, history = _split(series_of[held.retainers]), _split(series_of[links.owner])
    nothing = np.empty(0, int)
    for series, places in _split(series_of[held.live]).items():
        yield _Leaked(
            process,
            series,
            held.live[places],
            held.bytes[places],
            np.unique(held.kept[kept[series]]) if series in kept else nothing,
            links[history.get(series, nothing)],
        )


def _split(keys: Array) -> dict[int, Array]:
    """The places at which each key stands, in order."""
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))


def _stacks(group: list[_Leaked]) -> list[Stack]:
    tally = StackTally()
    for leaked in group:
        created = leaked.process.objects.created_stack[leaked.rows]
        for stack, count, size in sums_by(created, leaked.bytes):
            tally.add("created", leaked.process, stack, count, size)
    for role, kind in _HISTORY.items():
        for leaked in (each for each in group if len(each.history)):
            links = leaked.history[leaked.history.kind == kind]
            for stack, _, calls in sums_by(links.target, links.count):
                tally.add(role, leaked.process, stack, calls)
    return tally.stacks()


def _holds(group: list[_Leaked]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for leaked in group:
        for kind, count in sums_by(leaked.process.objects.type[leaked.kept]):
            counts[OBJECT_TYPES[kind]] += count
    return dict(counts)


def _finding(model: Model, site: int, kind: str, group: list[_Leaked]) -> Finding:
    group = sorted(group, key=lambda leaked: (-int(leaked.bytes.sum()), -len(leaked.rows)))
    first = group[0]
    shares = process_shares((each.process, len(each.rows), each.bytes.sum()) for each in group)
    count = sum(len(leaked.rows) for leaked in group)
    size = sum(int(leaked.bytes.sum()) for leaked in group)
    created = sum(int(each.process.series.created[each.series]) for each in group)
    call = function_name(int(first.process.objects.function[first.rows[0]]))
    stacks, holds = _stacks(group), _holds(group)
    retains = [stack for stack in stacks if stack.role == "retained"]

    verb = "freed" if kind in ("svm", "usm") else "released"
    message = f"{units.counted(count, noun(kind))} from {call}"
    message += f" {'was' if count == 1 else 'were'} never {'fully ' if retains else ''}{verb}"
    worst = max(group, key=lambda leaked: len(leaked.rows))
    contexts_kept = _holds([worst]).get("context", 0) / len(worst.rows)
    cost = object_cost(worst.process, worst.series, contexts_kept)
    message += f", holding {units.size(size)}" if size else ""
    message += f": {cost.clause(count)}." if cost.clause(count) else "."
    evidence = []
    if created > count:
        evidence.append(
            f"This line created {created:,}, of which the program {verb} {created - count:,}."
        )
    if retains:
        evidence.append(_imbalance(count, retains, stacks))
    if holds:
        kept = listed(units.counted(number, noun(held)) for held, number in holds.items())
        evidence.append(
            f"{'It keeps' if count == 1 else 'They keep'} alive {kept} that the program released."
        )
    ahead = outlook(worst.process, worst.series, cost)
    numbers = first.process.objects.number[first.rows[:MOST_EXAMPLES]].tolist()
    return Finding(
        "leak",
        Severity.ERROR if any(leaked.is_repeated for leaked in group) else Severity.WARNING,
        message,
        _advice(kind, call, retains, model.sites[site], first.process),
        object=kind,
        count=count,
        bytes=size,
        call=call,
        site=model.sites[site],
        evidence=evidence + cost.evidence(count) + ahead.evidence,
        inference=ahead.inference,
        examples=[first.process.object_name(kind, number) for number in numbers],
        stacks=stacks,
        details={"holds": holds, "created": created, **shares, **cost.details, **ahead.details},
        subjects=[Subject(leaked.process.number, leaked.series) for leaked in group],
    )


def _imbalance(count: int, retains: list[Stack], stacks: list[Stack]) -> str:
    retained = sum(stack.count for stack in retains)
    released = sum(stack.count for stack in stacks if stack.role == "released")
    subject = "It was" if count == 1 else "They were"
    where = listed(place(stack.site) for stack in retains)
    return (
        f"{subject} retained {times(retained)} (in {where}). With the creation, that makes "
        f"{count + retained:,} references, of which the program released {released:,}."
    )


def _advice(
    kind: str, call: str, retains: list[Stack], site: Frame | None, process: Process
) -> str:
    release = release_function(kind)
    if site and site.module is None:
        advice = (
            f"Drop every Python reference to it after its last use, or call {release} by ctypes."
        )
        if process.header.exit_path == ExitPath.IMMEDIATE:
            advice += (
                " No destructor runs at os._exit, by which multiprocessing's forked workers leave."
            )
        return advice
    if retains:
        return (
            f"The creation and each retain need a {release} of their own. A C++ wrapper that takes "
            "over a new handle must not retain it."
        )
    if kind == "event" and call.startswith("clEnqueue"):
        return (
            f"Call {release} on each event before its variable is used again, or pass NULL where "
            "the event is not needed."
        )
    if call == "clCreateSubBuffer":
        return f"Call {release} on each sub-buffer too: it keeps the whole of its parent allocated."
    return f"Call {release} when it is no longer needed, on every path out."


def _is_worker_global(process: Process, rows: Array) -> bool:
    """Whether all that one line left behind is a part of the worker's set-up.

    Such a worker leaves by os._exit, so Python never destroys its globals as it does a script's.
    """
    kept = process.objects[rows[0]]
    if process.is_program or len(rows) > 1 or kept.type not in _SET_UP_ONCE:
        return False
    files = [f.file for f in process.frames(kept.created_stack) if f.file and not f.module]
    if process.header.exit_path is None:  # not every trace has it
        return any(file.endswith(_FORKING_FILES) for file in files)
    return bool(files) and process.header.exit_path == ExitPath.IMMEDIATE
