"""Labelled bars on one scale, for a panel that compares a few amounts."""

from dataclasses import dataclass

from matplotlib.axes import Axes

from clshim.report.plot.lettering import LABEL
from clshim.report.plot.panel import Key, Panel, width_of
from clshim.report.plot.scene import Entry

_ROW_HEIGHT = 0.52
_FULL = 0.86  # of the width; a bar that would overrun it is cut, and ends in an arrow
_CUT = 0.98


@dataclass(frozen=True)
class Bar:
    label: str
    amount: float
    key: Key
    wanted: float = 0  # what it should have reached; the shortfall is hatched


def bars_panel(title: str, remark: str, entry: Entry, bars: list[Bar], full: float) -> Panel:
    def draw(axes: Axes) -> None:
        axes.set_ylim(len(bars), 0)
        for row, bar in enumerate(bars):
            _draw_bar(axes, row, bar, _FULL / max(full, 1), entry.colour)

    keys, height = [bar.key for bar in bars], len(bars) * _ROW_HEIGHT
    return Panel(title, remark, draw, keys, [entry], height, has_x_axis=False)


def _draw_bar(axes: Axes, row: int, bar: Bar, scale: float, alarm: str) -> None:
    axes.text(0, row + 0.3, LABEL.fit(bar.label, width_of(axes)), **LABEL.options)
    length = max(bar.amount * scale, 0.002)
    middle, thickness = row + 0.62, 0.42
    if length > _CUT:
        top, bottom = middle - thickness / 2, middle + thickness / 2
        axes.fill([0, _CUT, 1, _CUT, 0], [top, top, middle, bottom, bottom], bar.key.colour, lw=0)
    else:
        axes.barh(middle, length, thickness, color=bar.key.colour)
    if bar.wanted > bar.amount:
        missing = (bar.wanted - bar.amount) * scale
        axes.barh(middle, missing, thickness, length, fc="none", ec=alarm, hatch="////", lw=0.8)
