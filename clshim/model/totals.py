"""Sums over all of a trace's processes, and its peak."""

from dataclasses import dataclass

import numpy as np

from clshim.model.columns import tuples
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.tables import Origins
from clshim.opencl.functions import function_name
from clshim.opencl.types import OBJECT_TYPES
from clshim.trace.symbols.frames import Frame


@dataclass
class TypeTotals:
    """References that the program gained or dropped, and what it held at the end."""

    created: int = 0
    retained: int = 0
    released: int = 0
    live: int = 0
    live_bytes: int = 0
    most_live: int = 0  # in any one process


@dataclass
class FunctionTotals:
    calls: int = 0
    failures: int = 0
    moved_bytes: int = 0
    total_ns: int = 0
    longest_ns: int = 0


@dataclass
class Holder:
    """One site's objects of one type."""

    site: Frame | None
    object: str
    count: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class Peak:
    """The most bytes that any one process held: processes may well be on different devices."""

    bytes: int
    time_ns: int
    process: Process
    holders: list[Holder]  # the largest first


def total_calls(model: Model) -> int:
    return sum(calls_of(process) for process in model.processes)


def calls_of(process: Process) -> int:
    return process.totals.calls


def type_totals(model: Model) -> dict[str, TypeTotals]:
    """For each of OBJECT_TYPES, used or not."""
    sums = {name: TypeTotals() for name in OBJECT_TYPES}
    for process in model.processes:
        totals, series = process.totals, process.series
        for number, each in enumerate(sums.values()):
            each.created += int(totals.created[number])
            each.retained += int(totals.retained[number])
            each.released += int(totals.released[number])
            each.live += int(series.count[number])
            each.live_bytes += int(series.bytes[number])
            each.most_live = max(each.most_live, int(series.peak_count[number]))
    return sums


def function_totals(model: Model) -> dict[str, FunctionTotals]:
    """For each function that was called, the most time first."""
    sums: dict[str, FunctionTotals] = {}
    for process in model.processes:
        tallies = process.function_tallies
        for number in np.flatnonzero(tallies.calls).tolist():
            each = sums.setdefault(function_name(number), FunctionTotals())
            each.calls += int(tallies.calls[number])
            each.failures += int(tallies.failures[number])
            each.moved_bytes += int(tallies.moved_bytes[number])
            each.total_ns += int(tallies.total_ns[number])
            each.longest_ns = max(each.longest_ns, int(tallies.longest_ns[number]))
    return dict(sorted(sums.items(), key=lambda item: -item[1].total_ns))


def peak(model: Model) -> Peak | None:
    """None where the trace has no process."""
    if not model.processes:
        return None
    process = max(model.processes, key=lambda each: each.totals.peak_bytes)
    totals = process.totals
    return Peak(totals.peak_bytes, totals.peak_ns, process, _holders(process))


def origins_at_peak(process: Process) -> Origins:
    """Those that had live objects when the process held the most bytes."""
    origins = process.origins
    is_live = (origins.count_at_peak != 0) | (origins.bytes_at_peak != 0)
    is_object = process.series.kind[origins.series] < len(OBJECT_TYPES)
    return origins[np.flatnonzero(is_live & is_object)]


def _holders(process: Process) -> list[Holder]:
    origins, sites, kinds = origins_at_peak(process), process.series.site, process.series.kind
    holders: dict[int, Holder] = {}
    for row, count, size in tuples(origins.series, origins.count_at_peak, origins.bytes_at_peak):
        if row not in holders:
            holders[row] = Holder(process.sites[sites[row]], OBJECT_TYPES[kinds[row]])
        holders[row].count += count
        holders[row].bytes += size
    return sorted(holders.values(), key=lambda holder: (-holder.bytes, -holder.count))
