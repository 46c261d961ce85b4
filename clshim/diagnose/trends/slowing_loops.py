"""Finds the loops whose iterations take longer and longer for the same work."""

from dataclasses import dataclass

import numpy as np

from clshim.diagnose.trends.trend_tests import rises_gradually, rises_steeply
from clshim.model.replay import Tables
from clshim.trace.format.layout import Rows

_LEAST_ITERATIONS = 30
_LEAST_FACTOR = 1.5  # of the medians
_LEAST_QUICK_FACTOR = 2
_LEAST_LOST_NS = 20e6
_MOST_WORK_FACTOR = 1.5
_WORK = ("calls", "work_items", "moved_bytes", "allocated_bytes")
_LAPS_PER_TENTH = 25
_QUICK = 3  # a rank among those laps: other processes seldom delay them all


@dataclass(frozen=True)
class Loop:
    """As seen from one of its calls. Each array has a value for each tenth of the iterations."""

    stack: int
    tid: int
    iterations: int
    first_call: int
    last_call: int
    median_ns: Rows  # of an iteration
    quick_ns: Rows
    quick_call_ns: Rows  # of the call itself

    @property
    def factor(self) -> float:
        return float(self.median_ns[-1] / self.median_ns[0])

    @property
    def lost_ns(self) -> float:
        """Against a loop that kept its first pace."""
        return float(self.median_ns.mean() - self.median_ns[0]) * self.iterations

    @property
    def added_in_call_ns(self) -> float:
        return float(self.quick_call_ns[-1] - self.quick_call_ns[0])

    def overlap(self, first_call: int, last_call: int) -> float:
        """The share of the loop that lies between two calls."""
        within = min(self.last_call, last_call) - max(self.first_call, first_call)
        return within / max(self.last_call - self.first_call, 1)


def slowing_loops(tables: Tables) -> list[Loop]:
    stacks = np.flatnonzero(tables.stacks["iterations"] >= _LEAST_ITERATIONS)
    stacks, laps = _laps_by_tenth(tables, stacks[stacks > 0])
    intervals = np.sort(np.maximum(tables.iterations["interval_ns"][laps], 1)).astype(float)
    median, quick = intervals[..., _LAPS_PER_TENTH // 2], intervals[..., _QUICK]
    iterations = tables.stacks["iterations"][stacks]
    slower = np.flatnonzero(
        (median[:, -1] >= _LEAST_FACTOR * median[:, 0])
        & ((median.mean(axis=1) - median[:, 0]) * iterations >= _LEAST_LOST_NS)
    )
    stacks, laps, median, quick = stacks[slower], laps[slower], median[slower], quick[slower]

    # Load blurs the time between calls, so a steady rise within the call itself will also do.
    # Under heavy load, only the very quickest call of each tenth may have run undisturbed.
    durations = np.sort(tables.iterations["duration_ns"][laps]).astype(float)
    quick_call, is_slowing = durations[..., _QUICK], _is_trend(quick)
    for in_call in (quick_call, durations[..., 0]):
        is_slowing |= _is_trend(quick[:, :1] + in_call - in_call[:, :1])
    is_slowing &= ~_does_more_work(tables, laps)
    return [
        Loop(
            int(stacks[i]),
            int(tables.stacks["tid"][stacks[i]]),
            int(tables.stacks["iterations"][stacks[i]]),
            int(tables.iterations["call"][laps[i, 0, 0]]),
            int(tables.iterations["call"][laps[i, -1, -1]]),
            median[i],
            quick[i],
            quick_call[i],
        )
        for i in np.flatnonzero(is_slowing)
    ]


def _laps_by_tenth(tables: Tables, stacks: Rows) -> tuple[Rows, Rows]:
    """The stacks with laps enough, and their rows by stack, by tenth and in order."""
    is_wanted = np.zeros(len(tables.stacks), bool)
    is_wanted[stacks] = True
    rows = np.flatnonzero(is_wanted[tables.iterations["stack"]])
    owners = tables.iterations["stack"][rows]
    order = np.argsort(owners, kind="stable")
    rows, owners = rows[order], owners[order]
    counts = np.bincount(owners, minlength=len(tables.stacks))
    stacks = np.flatnonzero(counts >= _LEAST_ITERATIONS - 1)

    last = tables.iterations["number"][rows[np.cumsum(counts)[stacks] - 1]].astype(np.int64)
    apart = int(last.max(initial=0)) + 1
    iterations = np.minimum(tables.iterations["number"][rows].astype(np.int64), apart - 1)
    shares = np.arange(10 * _LAPS_PER_TENTH) / (10 * _LAPS_PER_TENTH)
    wanted = stacks[:, None] * apart + 1 + np.outer(last, shares).astype(np.int64)
    found = np.searchsorted(owners.astype(np.int64) * apart + iterations, wanted)
    return stacks, rows[found].reshape(len(stacks), 10, _LAPS_PER_TENTH)


def _is_trend(tenths: Rows) -> Rows:
    doubles = tenths[:, -1] >= _LEAST_QUICK_FACTOR * tenths[:, 0]
    return np.asarray((rises_gradually(tenths) & doubles) | rises_steeply(tenths))


def _does_more_work(tables: Tables, laps: Rows) -> Rows:
    """Per iteration, in the last fifth against the first."""
    bounds = tables.iterations[laps[:, [0, 2, 8, 9], [0, 0, 0, -1]]]
    iterations = np.maximum(np.diff(bounds["number"].astype(float)), 1)
    work = np.array([np.diff(bounds["before"][name].astype(float)) / iterations for name in _WORK])
    return np.asarray((work[..., -1] > _MOST_WORK_FACTOR * work[..., 0]).any(axis=0))
