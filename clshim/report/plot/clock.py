"""The time axis. It folds away long waits, such as for the compiler, to leave room for the work."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from clshim import units
from clshim.model.columns import Array
from clshim.report.plot.scales import round_step, time_unit

BINS = 800
END = 0.985  # of the run on the axis; the rest shows what was left

_MOST_WAITS = 24
_MOST_FOLDS = 4
_SHORTEST_WAIT_NS = 200_000
_SHORTEST_WORK_NS = 1000
_COLUMNS = 100
_COST_OF_FOLD = 4  # it must bring moments into this many more columns
_LEAST_SHARE = 0.15  # a wait is folded if it is this long against all that stays unfolded
_SLIVER = 0.03  # of the work
_FOLD_WIDTH = 0.022
_TICKS = 7

Fold = tuple[float, float]  # its start and end
Tick = tuple[float, str]  # its position and label


class Clock:
    """Gives each time a position from 0 to END. Between folds, all time has the same scale."""

    def __init__(self, end_ns: float, folds: list[Fold]) -> None:
        self.end_ns = end_ns
        self.folds = folds
        self._knots_ns = np.array([0, *(end for fold in self.folds for end in fold), self.end_ns])
        lengths = np.diff(self._knots_ns)
        self._unfolded_ns = float(lengths[::2].sum())
        lengths *= (END - _FOLD_WIDTH * len(self.folds)) / self._unfolded_ns
        lengths[1::2] = _FOLD_WIDTH
        self._knots = np.concatenate([[0], lengths.cumsum()])
        self.edges = np.linspace(0, 1, BINS + 1)
        self.edges_ns = np.interp(self.edges, self._knots, self._knots_ns)

    def position(self, times_ns: ArrayLike) -> Array:
        times = np.asarray(times_ns, np.float64)
        return np.asarray(np.interp(times, self._knots_ns, self._knots))

    def fold_ticks(self) -> list[Tick]:
        """The longest first."""
        folds = sorted(self.folds, key=lambda fold: fold[0] - fold[1])
        return [
            (float(self.position([start, end]).mean()), f"+{units.duration(end - start)}")
            for start, end in folds
        ]

    def ticks(self) -> list[Tick]:
        unit, name = time_unit(self.end_ns)
        step = round_step(max(self._unfolded_ns / _TICKS, 1) / unit)
        digits = max(0, -math.floor(math.log10(step)))
        values = [
            multiple * step
            for start, end in self._knots_ns.reshape(-1, 2) / unit
            for multiple in range(math.ceil(start / step), math.floor(end / step) + 1)
            if start < end
        ]
        return [
            (float(self.position(value * unit)), f"{value:,.{digits}f} {name}" if value else "0")
            for value in values
        ]


def clock_for(busy_ns: Array) -> Clock:
    """The clock that best spreads out the moments at which something happened."""
    moments = np.unique(np.concatenate([[0, 1], np.maximum(busy_ns, 0)])).astype(np.float64)

    def merit(clock: Clock) -> float:
        columns = np.floor(clock.position(moments) * _COLUMNS)
        bulk = float(np.ptp(columns[[len(columns) // 10, -1 - len(columns) // 10]]))
        return len(np.unique(columns)) + bulk / 4 - _COST_OF_FOLD * len(clock.folds)

    return max((Clock(moments[-1], folds) for folds in _foldings(moments)), key=merit)


def _foldings(moments: Array) -> Iterator[list[Fold]]:
    """None, then the longest wait, then the two longest, and so on."""
    yield []
    gaps = np.diff(moments)
    longest = np.argsort(-gaps, kind="stable")[:_MOST_WAITS]
    work = moments[-1] - gaps[longest].cumsum()
    stands_out = gaps[longest] >= np.maximum(work * _LEAST_SHARE, _SHORTEST_WAIT_NS)
    for last in np.flatnonzero(stands_out & (work > _SHORTEST_WORK_NS)):
        folds = _merged(moments, sorted(longest[: last + 1]), work[last])
        is_all = sum(end - start for start, end in folds) >= moments[-1]
        if len(folds) <= _MOST_FOLDS and not is_all:
            yield folds


def _merged(moments: Array, waits: list[int], work_ns: float) -> list[Fold]:
    """A fold takes in what lies between it and the one before, if that is brief and quiet."""
    folds: list[list[int]] = []
    for wait in waits:
        previous = folds[-1][1] if folds else 0
        is_quiet = wait - previous < len(moments) * _SLIVER
        if moments[wait] - moments[previous] < work_ns * _SLIVER * (5 if is_quiet else 1):
            folds[-1:] = [[folds[-1][0] if folds else 0, wait + 1]]
        else:
            folds.append([wait, wait + 1])
    return [(float(moments[first]), float(moments[last])) for first, last in folds]
