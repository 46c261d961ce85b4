"""growth: a site's live objects climb through the run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from clshim import units
from clshim.diagnose.climbs import Climb, climbs
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.forecast import forecast
from clshim.diagnose.incidents import MOST_EXAMPLES
from clshim.diagnose.peaks import Peak, peaks, stacks_of
from clshim.model.model import Model
from clshim.model.process import Ending, Process
from clshim.opencl.functions import FUNCTIONS, Trait, release_function
from clshim.opencl.types import OBJECT_TYPES, noun
from clshim.trace.layout import lib

_LEAST_RUN_SHARE = 1 / 3
_LEAST_WAITS = 4
_LEAST_FROM_ONE_STACK, _LEAST_FROM_ALL_STACKS = 8, 100
_COSTLY_TYPES = (lib.TYPE_CONTEXT, lib.TYPE_QUEUE, lib.TYPE_PROGRAM)
# Either a count or a size in bytes will do.
_SOME, _MANY, _VERY_MANY = (16, 1 << 20), (1000, 64 << 20), (10_000, 1 << 30)
_LAUNCHING = {function.name for function in FUNCTIONS.values() if Trait.LAUNCHES in function.traits}
_PROFILING = next(n for n, each in FUNCTIONS.items() if each.name == "clGetEventProfilingInfo")


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    leaking = {(each.object, each.site) for each in earlier if each.kind == "leak"}
    groups = defaultdict(list)
    examples = {}
    for process in model.processes:
        growing = list(_growing(process))
        examples[process] = _oldest_objects(process) if growing else {}
        for severity, peak in growing:
            kind, site = OBJECT_TYPES[peak.row["kind"]], model.sites[peak.site]
            if (kind, site) not in leaking:
                groups[kind, peak.site].append((severity, peak))
    findings = []
    for (kind, _), group in groups.items():
        group.sort(key=lambda each: (each[0], each[1].count), reverse=True)
        severity, worst = group[0]
        finding = _finding(kind, severity, [peak for _, peak in group])
        numbers = sorted(examples[worst.process].get(worst.series, ()))
        finding.examples = [worst.process.object_name(kind, number) for number in numbers]
        findings.append(finding)
    return findings


def _growing(process: Process) -> Iterator[tuple[Severity, Peak]]:
    lasting = {
        series: climb
        for series, climb in climbs(process).items()
        if climb.lasts_to_the_end and climb.row["kind"] < len(OBJECT_TYPES)
    }
    for peak in peaks(process, lasting):
        severity = _severity(peak, lasting[peak.series])
        if severity is not None:
            yield severity, peak


def _severity(peak: Peak, climb: Climb) -> Severity | None:
    """None for what ordinary programs do."""
    if not (_reaches(peak, _SOME) or peak.row["kind"] in _COSTLY_TYPES):
        return None
    if peak.shares[0].count < _LEAST_FROM_ONE_STACK and peak.count < _LEAST_FROM_ALL_STACKS:
        return None  # a helper with many callers, not a loop
    if _is_set_up_for_later(peak, climb):
        return None
    if _was_cut_short(peak):
        return Severity.WARNING if climb.waits >= _LEAST_WAITS or _reaches(peak, _MANY) else None
    if not _spans_the_run(peak, climb):
        return None
    if climb.waits < _LEAST_WAITS:  # one batch: its objects were needed until the wait at its end
        return Severity.NOTE if _reaches(peak, _VERY_MANY) else None
    return Severity.NOTE if _was_kept_for_profiling(peak) else Severity.WARNING


def _reaches(peak: Peak, amount: tuple[int, int]) -> bool:
    return peak.count >= amount[0] or peak.bytes >= amount[1]


def _was_cut_short(peak: Peak) -> bool:
    return 2 * int(peak.row["count"]) >= peak.count and not peak.process.has_exited


def _is_set_up_for_later(peak: Peak, climb: Climb) -> bool:
    if not climb.launches and any(call.function in _LAUNCHING for call in peak.process.in_flight):
        return True
    # Bindings wait for an event as they release it, so a late use of one proves nothing.
    during = int(peak.row["revisited_at_peak"])
    return peak.row["kind"] != lib.TYPE_EVENT and int(peak.row["revisited"]) - during > during


def _spans_the_run(peak: Peak, climb: Climb) -> bool:
    elapsed_ns = int(peak.row["peak_ns"]) - peak.process.reader.start_ns
    return (
        climb.calls >= _LEAST_RUN_SHARE * int(peak.row["peak_call"])
        or climb.duration_ns >= _LEAST_RUN_SHARE * elapsed_ns
    )


def _was_kept_for_profiling(peak: Peak) -> bool:
    queries = int(peak.process.tables.functions["calls"][_PROFILING])
    used_later = int(peak.row["revisited"]) - int(peak.row["revisited_at_peak"])
    return peak.row["kind"] == lib.TYPE_EVENT and 2 * min(queries, used_later) >= peak.count


def _oldest_objects(process: Process) -> dict[int, set[int]]:
    """For each series, the numbers of its first objects that were still live at its peak."""
    tables, numbers = process.tables, defaultdict(set)
    for objects in (tables.objects, tables.deleted):
        first = objects[np.flatnonzero(objects["ordinal"] <= MOST_EXAMPLES)]
        series = tables.origins["series"][first["origin"]]
        lived = (first["references"] > 0) | (
            first["released_ns"] >= tables.series["peak_ns"][series]
        )
        for row, number in zip(
            series[lived].tolist(), first["number"][lived].tolist(), strict=True
        ):
            numbers[row].add(number)
    return numbers


def _finding(kind: str, severity: Severity, group: list[Peak]) -> Finding:
    worst = group[0]
    process, climb = worst.process, climbs(worst.process)[worst.series]
    count, size = sum(peak.count for peak in group), sum(peak.bytes for peak in group)
    sentences, details = forecast(process, climb)
    was_cut_short = _was_cut_short(worst)
    shape = (
        f"The count rose from {climb.start_count:,} to {worst.count:,} over "
        f"{units.counted(climb.calls, 'call')} and {units.duration(climb.duration_ns)}, "
        f"in every quarter of them. {_fate(process, was_cut_short)}"
    )
    return Finding(
        "growth",
        severity,
        f"Live {noun(kind)}s from {worst.call} climbed to {count:,}"
        + (f" ({units.size(size)})" if size else "")
        + (f" in {len(group)} processes" if len(group) > 1 else "")
        + f": {_pace(worst)}.",
        _advice(kind, worst),
        object=kind,
        count=count,
        bytes=size,
        call=worst.call,
        site=process.sites[worst.site],
        evidence=[shape, *sentences],
        inference="Nothing showed that it would level off. It is a leak, unless they were to be "
        "released later."
        if was_cut_short
        else "It is no leak, but a longer run would hold more and more.",
        stacks=stacks_of(group, "created"),
        details=details,
        subjects=[peak.subject for peak in group],
    )


def _pace(peak: Peak) -> str:
    created = int(peak.row["created"])
    kept = "one more" if peak.count > 0.95 * created else f"{peak.count / created:.2g} more"
    size = f" ({units.size(peak.bytes / created)})" if peak.bytes else ""
    return f"{kept}{size} with each call"


def _fate(process: Process, was_cut_short: bool) -> str:
    if not was_cut_short:
        return "They were released only at the end."
    if not process.is_complete:
        return "They were still held where the recording ends."
    if process.ending == Ending.RUNNING:
        return "They are still held."
    return "They were still held when the process ended."


def _advice(kind: str, peak: Peak) -> str:
    site = peak.process.sites[peak.site]
    if site and site.module is None:
        return "Find the list, dictionary or cache that keeps them, and trim it as the loop goes."
    return (
        f"Call {release_function(kind)} on each as soon as it is done with. If they are cached, "
        "give the cache a limit."
    )
