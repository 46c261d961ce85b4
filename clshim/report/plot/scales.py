"""Round ticks in human units."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from clshim import units

_TIME_UNITS = ((3600e9, "h"), (60e9, "min"), (1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns"))
_HEADROOM = 1.08


def round_step(least: float) -> float:
    """The first of 1, 2, 5, 10, 20... that is large enough."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def time_unit(longest_ns: float) -> tuple[float, str]:
    usable = (unit for unit in _TIME_UNITS if longest_ns >= unit[0] * (1 if unit[0] < 2e9 else 5))
    return next(usable, _TIME_UNITS[-1])


def scale_bytes(axes: Axes, top: float) -> None:
    _scale(axes, top, 2.0 ** math.ceil(math.log2(max(top / 5, 1))), units.size)


def scale_counts(axes: Axes, top: float) -> None:
    _scale(axes, top, round_step(max(top / 5, 1)), "{:,.0f}".format)


def scale_durations(axes: Axes, top_ns: float) -> None:
    unit, name = time_unit(top_ns)
    step = round_step(max(top_ns, 1) / 5 / unit) * unit
    _scale(axes, top_ns, step, lambda value: f"{value / unit:g} {name}")


def _scale(axes: Axes, top: float, step: float, label: Callable[[float], str]) -> None:
    top = max(top, 1) * _HEADROOM
    ticks = np.arange(0, top, step).tolist()
    axes.set_yticks(ticks, [label(tick) if tick else "0" for tick in ticks])
    axes.set_ylim(0, top)
    axes.yaxis.grid(True)
