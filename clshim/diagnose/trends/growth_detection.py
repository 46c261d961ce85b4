"""Finds the series whose live count grows steadily to a peak. All are examined at once."""

from dataclasses import dataclass

import numpy as np

from clshim.diagnose.trends.host_memory import host_rate
from clshim.diagnose.trends.trend_tests import QUARTERS, floor_ahead, keeps_growing, median_rise
from clshim.model.columns import Array, tuples
from clshim.model.process import Process
from clshim.model.tables import Kind, Series

_LEAST_COUNT = 10
_LEAST_QUARTER_RISE = 2
_WINDOWS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)  # of the calls up to the peak: a trend may start late
_LEAST_SAWTOOTH_WORK = 0.25  # of the trend's work per object; with less, it was a spike


@dataclass(frozen=True)
class Trend:
    """The stretch of a series that ends at its peak, or at a later one where a spike was higher."""

    series: int
    row: Series  # of process.series, with the trend's end as its peak
    ends_at_latest_peak: bool
    start_count: int
    start_call: int
    start_ns: int
    commands: int  # that the process made during it
    launches: int
    waits: int
    object_bytes: float  # of the usual object that it added
    per_call: float  # objects, for each of the process's calls
    per_second: float
    host_bytes: float  # at the peak
    host_bytes_per_second: float  # 0 unless host memory rose steadily with it

    @property
    def calls(self) -> int:
        return self.row.peak_call - self.start_call

    @property
    def duration_ns(self) -> int:
        return self.row.peak_ns - self.start_ns


def growth_trends(process: Process) -> dict[int, Trend]:
    """By series."""
    series = process.series
    is_wanted = (series.site >= 0) & (series.kind != Kind.LAUNCHES)
    rows = np.flatnonzero(is_wanted & (series.peak_count >= _LEAST_COUNT))
    latest = series[rows].with_latest_peak()
    spiked = rows[(latest.peak_count >= _LEAST_COUNT) & (latest.peak_call > series.peak_call[rows])]
    at_peak = _steady(process, rows, to_latest_peak=False)
    # Churn or teardown on top of a trend also makes a later peak, close to the highest.
    return at_peak | {
        row: trend
        for row, trend in _steady(process, spiked, to_latest_peak=True).items()
        if row not in at_peak or trend.start_call + 0.9 * trend.calls > series.peak_call[row]
    }


def _steady(process: Process, rows: Array, to_latest_peak: bool) -> dict[int, Trend]:
    found: dict[int, Trend] = {}
    if len(rows):
        candidates = _Candidates(process, rows, to_latest_peak)
        for window in _WINDOWS:
            if len(found) == len(rows):
                break
            for trend in candidates.steady_within(window, except_for=list(found)):
                found[trend.series] = trend
    return found


class _Candidates:
    """The points of some series up to their peaks, one series after another."""

    def __init__(self, process: Process, rows: Array, to_latest_peak: bool) -> None:
        self.process, self.rows, self.series = process, rows, process.series[rows]
        self.samples, self.to_latest_peak = process.samples, to_latest_peak
        if to_latest_peak:
            self.series = self.series.with_latest_peak()
        self.peak_sample = self._sample_of(self.series.peak_call.astype(np.int64))

        last_sample = np.full(len(process.series), -1)
        last_sample[rows] = self.peak_sample
        points = process.points
        wanted = np.flatnonzero(points.sample <= last_sample[points.series])
        wanted = wanted[np.argsort(points.series[wanted], kind="stable")]
        owners, samples = points.series[wanted].astype(np.int64), points.sample[wanted]
        self.keys = owners * len(self.samples) + samples

        # The peak's sample may also hold the teardown, so it stands for its starting level.
        before = np.where(np.diff(owners, prepend=-1), 0, np.roll(points.count[wanted], 1))
        least = np.where(samples == last_sample[owners], before, points.least_count[wanted])
        offset = owners * (int(process.series.peak_count[rows].max()) + 1)  # or series would mix
        self.floor = floor_ahead(least + offset) - offset
        falls = points.most_count[wanted] - np.roll(self.floor, -1)
        falls[samples == last_sample[owners]] = 0
        self.falls = falls
        self.deepest_fall = np.maximum.accumulate(np.maximum(falls, 0) + offset) - offset
        self.least_bytes = points.least_bytes[wanted]

    def _sample_of(self, calls: Array) -> Array:
        return np.minimum(
            np.searchsorted(self.samples.calls, calls, side="right"), len(self.samples) - 1
        )

    def steady_within(self, window: float, except_for: list[int]) -> list[Trend]:
        first, peak = (
            self.series.first_call.astype(np.int64),
            self.series.peak_call.astype(np.int64),
        )
        calls = peak[:, None] - np.outer(peak - first, window * QUARTERS[::-1]).astype(np.int64)
        samples = self._sample_of(calls)
        points = np.searchsorted(self.keys, self.rows[:, None] * len(self.samples) + samples)
        points = np.minimum(points, len(self.keys) - 1)
        levels = self.floor[points]
        levels[:, -1] = self.series.peak_count

        rise = median_rise(levels)
        is_steady = keeps_growing(levels) & (rise >= _LEAST_QUARTER_RISE)
        if window < 1:  # a sawtooth's last rise is no trend, nor is a slight rise on a plateau
            is_steady &= 8 * rise >= levels[:, 0]
        steady = np.flatnonzero(is_steady & ~np.isin(self.rows, except_for))
        found = self._describe(steady, *(each[steady] for each in (calls, samples, points, levels)))
        return [
            trend
            for trend, i in zip(found, steady, strict=True)
            if window == 1 or not self._is_sawtooth(trend, points[i, 0], rise[i])
        ]

    def _is_sawtooth(self, trend: Trend, start: int, rise: float) -> bool:
        """Whether a rise like this one, with as much work for each object, was given back."""
        if self.deepest_fall[start] <= rise:
            return False
        first = int(np.searchsorted(self.keys, trend.series * len(self.samples)))
        falls = self.falls[first : start + 1]
        samples = self.keys[first : start + 1] % len(self.samples)
        edges = np.flatnonzero(np.diff(falls > rise / 2, prepend=False, append=False))
        works = (self.samples.launches, trend.launches), (self.samples.waits, trend.waits)
        for begin, end in edges.reshape(-1, 2):
            top = begin + int(falls[begin:end].argmax())
            first, last = max(samples[begin] - 1, 0), samples[top]
            least_share = _LEAST_SAWTOOTH_WORK * (falls[top] - rise / 2) / (4 * rise)
            if falls[top] > rise and all(
                done[last] - done[first] >= least_share * work for done, work in works
            ):
                return True
        return False

    def _object_bytes(self, which: int, points: Array, levels: Array) -> float:
        """From the quarter with the second smallest objects, so that a few large ones drop out."""
        top = self.series.peak_bytes[which]
        floor = floor_ahead(np.append(self.least_bytes[points[0] : points[-1]], top))
        return float(np.sort(np.diff(floor[points - points[0]]) / np.diff(levels))[1])

    def _describe(
        self, which: Array, calls: Array, samples: Array, points: Array, levels: Array
    ) -> list[Trend]:
        series, rise = self.series[which], median_rise(levels)
        times = self.samples.start_ns[samples]
        times[:, -1] = series.peak_ns
        commands, launches, waits = (
            at_peak - np.append(0, so_far)[samples[:, 0]]
            for at_peak, so_far in (
                (series.commands_at_peak, self.samples.commands),
                (series.launches_at_peak, self.samples.launches),
                (series.waits_at_peak, self.samples.waits),
            )
        )
        sizes = np.array(list(map(self._object_bytes, which, points, levels)))
        per_call = rise / np.maximum(median_rise(calls), 1)
        per_second = 1e9 * rise / np.maximum(median_rise(times), 1)
        starts = levels[:, 0], calls[:, 0], times[:, 0]
        host = host_rate(self.process, times[:, 0], times[:, -1])
        columns = *starts, commands, launches, waits, sizes, per_call, per_second, *host
        return [
            Trend(number, row, self.to_latest_peak, *fields)
            for row, (number, *fields) in zip(
                series, tuples(self.rows[which], *columns), strict=True
            )
        ]
