"""growth: a site's live objects grow through the run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import MOST_EXAMPLES
from clshim.diagnose.pools import explain_pool, pool_of
from clshim.diagnose.shares import process_shares
from clshim.diagnose.trends.accumulation import (
    LEAST_FROM_ONE_STACK,
    LEAST_WAITS,
    Accumulation,
    accumulations,
)
from clshim.diagnose.trends.forecast import forecast
from clshim.diagnose.trends.object_cost import object_cost
from clshim.diagnose.trends.peaks import stacks_of
from clshim.model.model import Model
from clshim.model.process import Ending, Process
from clshim.model.tables import Kind
from clshim.opencl.functions import FUNCTIONS, Trait, release_function
from clshim.opencl.types import OBJECT_TYPES, noun

_LEAST_RUN_SHARE = 1 / 3
_LEAST_FROM_ALL_STACKS = 100
_COSTLY_TYPES = (Kind.CONTEXT, Kind.QUEUE, Kind.PROGRAM)
# Either a count or a size in bytes will do.
_SOME, _MANY, _VERY_MANY = (16, 1 << 20), (1000, 64 << 20), (10_000, 1 << 30)
_MANY_POOLED = (100, 16 << 20)
_LAUNCHING = {function.name for function in FUNCTIONS.values() if Trait.LAUNCHES in function.traits}
_PROFILING = next(n for n, each in FUNCTIONS.items() if each.name == "clGetEventProfilingInfo")


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    leaking = {(each.object, each.site) for each in earlier if each.kind == "leak"}
    groups = defaultdict(list)
    for process in model.processes:
        for severity, peak in _growing(process):
            kind, site = OBJECT_TYPES[peak.row.kind], model.sites[peak.site]
            if (kind, site) not in leaking:
                groups[kind, peak.site].append((severity, peak))
    findings = []
    for (kind, _), group in groups.items():
        group.sort(key=lambda each: (each[0], each[1].count), reverse=True)
        severity, worst = group[0]
        finding = _finding(kind, severity, [peak for _, peak in group])
        numbers = _oldest_objects(worst)
        finding.examples = [worst.process.object_name(kind, number) for number in numbers]
        if pool := pool_of(worst):
            explain_pool(finding, pool)
        findings.append(finding)
    return findings


def _growing(process: Process) -> Iterator[tuple[Severity, Accumulation]]:
    for peak in accumulations(process):
        if peak.row.kind < len(OBJECT_TYPES) and (severity := _severity(peak)) is not None:
            yield severity, peak


def _severity(peak: Accumulation) -> Severity | None:
    """None for what ordinary programs do."""
    trend = peak.trend
    if not (_reaches(peak, _SOME) or peak.row.kind in _COSTLY_TYPES):
        return None
    if peak.shares[0].count < LEAST_FROM_ONE_STACK and peak.count < _LEAST_FROM_ALL_STACKS:
        return None  # a helper with many callers, not a loop
    if _is_set_up_for_later(peak) or not (peak.lasts_to_the_end or _went_quiet(peak)):
        return None
    if _was_cut_short(peak):
        return Severity.WARNING if trend.waits >= LEAST_WAITS or _reaches(peak, _MANY) else None
    if not _spans_the_run(peak):
        return None
    if _reaches(peak, _MANY_POOLED) and pool_of(peak):  # a pool reuses blocks without any wait
        return Severity.WARNING
    if trend.waits < LEAST_WAITS:  # one batch: its objects were needed until the wait at its end
        return Severity.NOTE if _reaches(peak, _VERY_MANY) else None
    return Severity.NOTE if _was_kept_for_profiling(peak) else Severity.WARNING


def _went_quiet(peak: Accumulation) -> bool:
    """Objects that are released in the end may be a warm-up's, so those need more to show."""
    is_suspect = _was_cut_short(peak) or (peak.launches_little_after and _reaches(peak, _MANY))
    return is_suspect and peak.is_abandoned


def _reaches(peak: Accumulation, amount: tuple[int, int]) -> bool:
    return peak.count >= amount[0] or peak.bytes >= amount[1]


def _was_cut_short(peak: Accumulation) -> bool:
    return 2 * int(peak.origins.count.sum()) >= peak.count and not peak.process.has_exited


def _is_set_up_for_later(peak: Accumulation) -> bool:
    is_launching = any(call.function in _LAUNCHING for call in peak.process.in_flight)
    return peak.is_used_later or (is_launching and not peak.trend.launches)


def _spans_the_run(peak: Accumulation) -> bool:
    trend, elapsed_ns = peak.trend, peak.row.peak_ns - peak.process.reader.start_ns
    return (
        trend.calls >= _LEAST_RUN_SHARE * peak.row.peak_call
        or trend.duration_ns >= _LEAST_RUN_SHARE * elapsed_ns
        # A spike can take most of the calls, and yet little of the work.
        or (trend.ends_at_latest_peak and trend.waits >= _LEAST_RUN_SHARE * peak.row.waits_at_peak)
    )


def _was_kept_for_profiling(peak: Accumulation) -> bool:
    queries = int(peak.process.function_tallies.calls[_PROFILING])
    used_later = peak.row.revisited - peak.row.revisited_at_peak
    return peak.row.kind == Kind.EVENT and 2 * min(queries, used_later) >= peak.count


def _oldest_objects(peak: Accumulation) -> list[int]:
    """The numbers of the first that were live at its top, of those that the replay kept."""
    process, top_ns, numbers = peak.process, peak.row.peak_ns, set()
    for objects in (process.objects, process.deleted):
        own = objects[np.isin(objects.origin, [share.origin for share in peak.shares])]
        lived = (own.references > 0) | (own.released_ns >= top_ns)
        oldest = np.sort(own.number[lived & (own.created_ns <= top_ns)])[:MOST_EXAMPLES]
        numbers.update(oldest.tolist())
    return sorted(numbers)[:MOST_EXAMPLES]


def _finding(kind: str, severity: Severity, group: list[Accumulation]) -> Finding:
    worst = group[0]
    process, trend = worst.process, worst.trend
    count, size = sum(peak.count for peak in group), sum(peak.bytes for peak in group)
    cost = object_cost(process, worst.series)
    ahead = forecast(worst, cost)
    amounts = "; ".join(filter(None, [units.size(size) if size else "", cost.clause(count)]))
    was_cut_short = _was_cut_short(worst)
    others = worst.row.peak_count - worst.count  # which the starting count may include
    start = "" if others and trend.start_count else f"from {trend.start_count:,} "
    shape = (
        f"The count rose {start}to {worst.count:,} over "
        f"{units.counted(trend.calls, 'OpenCL call')} and {units.duration(trend.duration_ns)}, "
        f"and kept rising throughout. {_fate(process, was_cut_short)}"
    )
    if not worst.lasts_to_the_end:
        later = units.counted(worst.commands_after, "command")
        shape += f" The program did not use them again in the {later} that followed."
    return Finding(
        "growth",
        severity,
        f"Live {noun(kind)}s from {worst.call} climbed to {count:,}"
        + (f" ({amounts})" if amounts else "")
        + (f" in {len(group)} processes" if len(group) > 1 else "")
        + f": {_pace(worst)}.",
        _advice(kind, worst),
        object=kind,
        count=count,
        bytes=size,
        call=worst.call,
        site=process.sites[worst.site],
        evidence=[shape, *cost.evidence(count), *ahead.evidence],
        inference=" ".join(filter(None, [ahead.inference, _verdict(worst)])),
        stacks=stacks_of(group, "created"),
        details=cost.details
        | ahead.details
        | process_shares((p.process, p.count, p.bytes) for p in group),
        subjects=[peak.subject for peak in group],
    )


def _verdict(peak: Accumulation) -> str:
    if not _was_cut_short(peak):
        return "It is not a leak, but a longer run would hold ever more of them."
    if peak.was_still_growing:
        return (
            "Nothing showed that it would level off. It is a leak, unless they were to be "
            "released later."
        )
    return "It is a leak, unless they were to be used or released later."


def _pace(peak: Accumulation) -> str:
    share = peak.count / peak.created
    if share <= 0.95:
        return f"about {100 * share:.2g}% of those created at this call site stayed alive"
    size = f" ({units.size(peak.object_bytes * share)})" if peak.object_bytes else ""
    return f"one more{size} with each call to {peak.call}"


def _fate(process: Process, was_cut_short: bool) -> str:
    if not was_cut_short:
        return "They were released only at the end."
    if not process.is_complete:
        return "They were still held where the recording ends."
    if process.ending == Ending.RUNNING:
        return "They are still held."
    return "They were still held when the process ended."


def _advice(kind: str, peak: Accumulation) -> str:
    site = peak.process.sites[peak.site]
    if site and site.module is None:
        return "Find the list, dictionary or cache that keeps them, and trim it as the loop goes."
    return (
        f"Call {release_function(kind)} on each once it is no longer needed. If they are cached, "
        "give the cache a limit."
    )
