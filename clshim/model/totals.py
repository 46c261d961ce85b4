"""Sums over all of a trace's processes, and its peak."""

from dataclasses import dataclass

import numpy as np

from clshim import units
from clshim.model.columns import Array, tuples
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
    estimated: int = 0  # calls whose duration is that of similar ones

    def add(self, other: "FunctionTotals") -> None:
        self.calls += other.calls
        self.failures += other.failures
        self.moved_bytes += other.moved_bytes
        self.total_ns += other.total_ns
        self.estimated += other.estimated
        self.longest_ns = max(self.longest_ns, other.longest_ns)


def add_by_function(sums: dict[str, FunctionTotals], *columns: Array) -> None:
    """The columns are FunctionTotals' fields, with a row for each function's number."""
    for number in np.flatnonzero(columns[0]).tolist():
        more = FunctionTotals(*(int(column[number]) for column in columns))
        sums.setdefault(function_name(number), FunctionTotals()).add(more)


@dataclass
class Holder:
    """One site's objects of one type."""

    site: Frame | None
    object: str
    count: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class MemoryPeak:
    """The most bytes that any one process held: processes may well be on different devices."""

    bytes: int
    time_ns: int
    process: Process
    holders: list[Holder]  # the largest first


def total_calls(model: Model) -> int:
    return sum(process.totals.calls for process in model.processes)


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
        own = process.function_tallies
        times = own.total_ns, own.longest_ns, own.estimated
        add_by_function(sums, own.calls, own.failures, own.moved_bytes, *times)
    return dict(sorted(sums.items(), key=lambda item: -item[1].total_ns))


def peak(model: Model) -> MemoryPeak | None:
    """None where the trace has no process."""
    if not model.processes:
        return None
    process = max(model.processes, key=lambda each: each.totals.peak_bytes)
    totals = process.totals
    return MemoryPeak(totals.peak_bytes, totals.peak_ns, process, _holders(process))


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


def folded_calls(model: Model) -> str | None:
    """A clause on the calls that a checkpoint stood in for, where there are any."""
    if not (count := sum(process.folded_calls for process in model.processes)):
        return None
    until = units.duration(max(process.folded_ns for process in model.processes))
    return f"{units.counted(count, 'call')} up to {until} were folded to stay within --keep"
