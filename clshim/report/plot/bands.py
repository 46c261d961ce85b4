"""Groups of series over time, thinned to the width of a picture without losing a peak."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clshim.model.process import Process
from clshim.model.replay import Tables
from clshim.model.retention import holdings
from clshim.model.timelines import timeline
from clshim.opencl.types import OBJECT_TYPES
from clshim.trace.format.layout import Rows

Measure = Literal["bytes", "count"]
NO_BAND = -1


@dataclass(frozen=True)
class Grouping:
    """For each row of tables.series, the band of its objects, and of those that it leaked."""

    bands: int
    band: Rows
    leak_band: Rows


def banded(process: Process, grouping: Grouping, measure: Measure, edges_ns: Rows) -> Rows:
    """A row for each band, and a column for each bin: the bands when their sum was highest."""
    levels = _levels_with_leaks(process.tables, grouping, measure)
    chosen = _highest_in_bins(process.tables.samples["end_ns"], levels.sum(axis=0), edges_ns)
    return np.pad(levels, ((0, 0), (1, 0)))[:, chosen + 1]


def with_brief_peaks(levels: Rows, process: Process, measure: Measure, edges_ns: Rows) -> Rows:
    """Raises each bin's level to the most that was live within it, however briefly."""
    samples = process.tables.samples
    most = samples["most_bytes"] if measure == "bytes" else _most_objects(process.tables)
    peaks = np.zeros(len(edges_ns) - 1)
    np.maximum.at(peaks, _bins_of(samples["end_ns"], edges_ns), most)
    carried_in = np.append(0, levels[:-1])  # a sample's most includes what it began with
    return np.where(peaks > np.maximum(levels, carried_in), peaks, levels)


def thinned(times_ns: Rows, values: Rows, edges_ns: Rows) -> Rows:
    """The highest value in each bin. A value lasts until the next, and is 0 before the first."""
    chosen = _highest_in_bins(times_ns, values, edges_ns)
    return np.asarray(np.append(0, values)[chosen + 1])


def _bins_of(times_ns: Rows, edges_ns: Rows) -> Rows:
    return np.searchsorted(edges_ns[1:-1], times_ns)


def _highest_in_bins(times_ns: Rows, values: Rows, edges_ns: Rows) -> Rows:
    """For each bin, the index of its highest value, or else of the last before it, or else -1."""
    bins = _bins_of(times_ns, edges_ns)
    chosen = np.searchsorted(bins, np.arange(len(edges_ns) - 1), side="right") - 1
    order = np.lexsort((values, bins))
    highest = order[np.diff(bins[order], append=len(edges_ns)) != 0]
    chosen[bins[highest]] = highest
    return chosen


def _levels_with_leaks(tables: Tables, grouping: Grouping, measure: Measure) -> Rows:
    codes = (grouping.band + 1) * (grouping.bands + 1) + grouping.leak_band + 1
    _, firsts, groups = np.unique(codes, return_index=True, return_inverse=True)
    whole = _levels(tables, groups, len(firsts), measure)
    leaked = np.zeros_like(whole)
    if (grouping.leak_band != NO_BAND).any():
        leaked = np.minimum(whole, _never_released(tables, groups, len(firsts), measure))
        leaked[grouping.leak_band[firsts] == NO_BAND] = 0

    levels = np.zeros((grouping.bands + 1, len(tables.samples)))  # NO_BAND is the spare last row
    np.add.at(levels, grouping.band[firsts], whole - leaked)
    np.add.at(levels, grouping.leak_band[firsts], leaked)
    return levels[:-1]


def _levels(tables: Tables, groups: Rows, group_count: int, measure: Measure) -> Rows:
    order = np.argsort(tables.points["series"], kind="stable")
    series, values = tables.points["series"][order], tables.points[measure][order]
    continues = np.diff(series, prepend=-1) == 0
    changes = values - np.roll(values, 1) * continues
    shape = group_count, len(tables.samples)
    return _running_sums(groups[series], tables.points["sample"][order], changes, shape)


def _never_released(tables: Tables, groups: Rows, group_count: int, measure: Measure) -> Rows:
    held = holdings(tables)
    series = tables.origins["series"][tables.objects["origin"][held.live]]
    samples = np.searchsorted(
        tables.samples["end_ns"][:-1], tables.objects["created_ns"][held.live]
    )
    amounts = held.bytes if measure == "bytes" else np.ones(len(held.live))
    return _running_sums(groups[series], samples, amounts, (group_count, len(tables.samples)))


def _running_sums(rows: Rows, columns: Rows, changes: Rows, shape: tuple[int, int]) -> Rows:
    sums = np.bincount(rows * shape[1] + columns, changes, shape[0] * shape[1])
    return sums.reshape(shape).cumsum(axis=1, dtype=np.float64)


def _most_objects(tables: Tables) -> Rows:
    """Types peak at different moments: this takes one at its most, and the rest at their least."""
    floor, rise = np.zeros((2, len(tables.samples)))
    for row in np.flatnonzero(tables.series["peak_count"][: len(OBJECT_TYPES)]).tolist():
        line = timeline(tables, row)
        floor += line.least_count
        rise = np.maximum(rise, line.most_count - line.least_count)
    return np.asarray(floor + rise)
