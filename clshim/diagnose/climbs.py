"""Finds the series whose count climbs steadily to its peak. All are examined at once."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from clshim.diagnose.host_memory import host_pace
from clshim.diagnose.steadiness import QUARTERS, floor_ahead, keeps_climbing, median_rise
from clshim.model.process import Process
from clshim.model.replay import Tables
from clshim.trace.layout import Row, Rows, lib

_LEAST_COUNT = 10
_LEAST_QUARTER_RISE = 2
_WINDOWS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)  # of the calls up to the peak: a climb may start late
_MOST_WORK_AFTER = 0.2  # of the work during the climb
_MOST_CHURN_AFTER = 0.1  # of the climb's length

_known: WeakKeyDictionary[Process, tuple[Tables, dict[int, "Climb"]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Climb:
    """The stretch of a series that ends at its peak."""

    series: int
    row: Row  # of tables.series
    start_count: int
    start_call: int
    start_ns: int
    commands: int  # that the process made during it
    launches: int
    waits: int
    lasts_to_the_end: bool  # or else it filled a pool, or set up what was then worked on
    per_call: float  # objects, for each of the process's calls
    per_second: float
    host_bytes: float  # at the peak
    host_bytes_per_second: float  # 0 unless host memory rose steadily with it

    @property
    def calls(self) -> int:
        return int(self.row["peak_call"]) - self.start_call

    @property
    def duration_ns(self) -> int:
        return int(self.row["peak_ns"]) - self.start_ns

    @property
    def object_bytes(self) -> float:
        return int(self.row["peak_bytes"]) / int(self.row["peak_count"])


def climbs(process: Process) -> dict[int, Climb]:
    """By series."""
    tables = process.tables
    if process not in _known or _known[process][0] is not tables:
        _known[process] = tables, _find(process)
    return _known[process][1]


def _find(process: Process) -> dict[int, Climb]:
    series = process.tables.series
    rows = np.flatnonzero(
        (series["site"] >= 0)
        & (series["kind"] != lib.KIND_LAUNCHES)
        & (series["peak_count"] >= _LEAST_COUNT)
    )
    found: dict[int, Climb] = {}
    if len(rows):
        ascents = _Ascents(process, rows)
        for window in _WINDOWS:
            if len(found) == len(rows):
                break
            for climb in ascents.steady_within(window, except_for=list(found)):
                found[climb.series] = climb
    return found


class _Ascents:
    """The points of some series up to their peaks, one series after another."""

    def __init__(self, process: Process, rows: Rows) -> None:
        tables = process.tables
        self.process, self.rows, self.series = process, rows, tables.series[rows]
        self.samples, self.totals = tables.samples, tables.totals
        self.peak_sample = self._sample_of(self.series["peak_call"].astype(np.int64))

        last_sample = np.full(len(tables.series), -1)
        last_sample[rows] = self.peak_sample
        points = tables.points
        wanted = np.flatnonzero(points["sample"] <= last_sample[points["series"]])
        wanted = wanted[np.argsort(points["series"][wanted], kind="stable")]
        owners, samples = points["series"][wanted].astype(np.int64), points["sample"][wanted]
        self.keys = owners * len(self.samples) + samples

        # The peak's sample may also hold the teardown, so it stands for its starting level.
        before = np.where(np.diff(owners, prepend=-1), 0, np.roll(points["count"][wanted], 1))
        least = np.where(samples == last_sample[owners], before, points["least_count"][wanted])
        apart = owners * (int(self.series["peak_count"].max()) + 1)  # so that series do not mix
        self.floor = floor_ahead(least + apart) - apart
        falls = points["most_count"][wanted] - np.roll(self.floor, -1)
        falls[samples == last_sample[owners]] = 0
        self.deepest_fall = np.maximum.accumulate(np.maximum(falls, 0) + apart) - apart

    def _sample_of(self, calls: Rows) -> Rows:
        return np.minimum(
            np.searchsorted(self.samples["calls"], calls, side="right"), len(self.samples) - 1
        )

    def steady_within(self, window: float, except_for: list[int]) -> list[Climb]:
        first, peak = (self.series[name].astype(np.int64) for name in ("first_call", "peak_call"))
        calls = peak[:, None] - np.outer(peak - first, window * QUARTERS[::-1]).astype(np.int64)
        samples = self._sample_of(calls)
        points = np.searchsorted(self.keys, self.rows[:, None] * len(self.samples) + samples)
        points = np.minimum(points, len(self.keys) - 1)
        levels = self.floor[points]
        levels[:, -1] = self.series["peak_count"]

        rise = median_rise(levels)
        is_steady = keeps_climbing(levels) & (rise >= _LEAST_QUARTER_RISE)
        if window < 1:  # the last tooth of a saw is no climb, nor is a slight rise on a plateau
            is_steady &= (self.deepest_fall[points[:, 0]] <= rise) & (8 * rise >= levels[:, 0])
        steady = np.flatnonzero(is_steady & ~np.isin(self.rows, except_for))
        return self._describe(steady, calls[steady], samples[steady], levels[steady])

    def _describe(self, which: Rows, calls: Rows, samples: Rows, levels: Rows) -> list[Climb]:
        series, rise = self.series[which], median_rise(levels)
        times = self.samples["start_ns"][samples]
        times[:, -1] = series["peak_ns"]
        commands, launches, waits = (
            series[f"{name}_at_peak"] - np.append(0, self.samples[name])[samples[:, 0]]
            for name in ("commands", "launches", "waits")
        )
        churn_after = series["last_call"].astype(np.int64) - calls[:, -1]
        lasts = (
            (self.totals["commands"] - series["commands_at_peak"] <= _MOST_WORK_AFTER * commands)
            & (self.totals["launches"] - series["launches_at_peak"] <= _MOST_WORK_AFTER * launches)
            & (churn_after <= _MOST_CHURN_AFTER * (calls[:, -1] - calls[:, 0]))
        )
        per_call = rise / np.maximum(median_rise(calls), 1)
        per_second = 1e9 * rise / np.maximum(median_rise(times), 1)
        starts = levels[:, 0], calls[:, 0], times[:, 0]
        host = host_pace(self.process, times[:, 0], times[:, -1])
        columns = *starts, commands, launches, waits, lasts, per_call, per_second, *host
        return [
            Climb(*fields)
            for fields in zip(
                self.rows[which].tolist(), series, *(each.tolist() for each in columns), strict=True
            )
        ]
