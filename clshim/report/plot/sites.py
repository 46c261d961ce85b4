"""The worst sites side by side, by bytes and by count: events have no size."""

from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.axes import Axes

from clshim import units
from clshim.diagnose.kinds import Tag, tagged
from clshim.diagnose.wording import place
from clshim.opencl.types import noun
from clshim.report.plot.lettering import LABEL
from clshim.report.plot.panel import Key, Panel, width_of
from clshim.report.plot.scene import Entry, Scene

_MOST_SITES = 6
_LONGEST_BAR = 0.24  # of the width; the rest of each half is for its label


@dataclass(frozen=True)
class _Column:
    left: float
    amount: Callable[[Entry], int]
    label: Callable[[Entry], str]


_COLUMNS = (
    _Column(
        0,
        lambda entry: entry.finding.bytes or 0,
        lambda entry: units.size(entry.finding.bytes) if entry.finding.bytes else "no size",
    ),
    _Column(
        0.42,
        lambda entry: entry.finding.count or 0,
        lambda entry: units.counted(
            entry.finding.count or 0, noun(entry.finding.object or "object")
        ),
    ),
)


def sites_panel(scene: Scene) -> Panel | None:
    entries = scene.alarms(*tagged(Tag.OBJECTS))
    if len(entries) < 2:
        return None  # the list of findings has said it all
    worst = entries[:_MOST_SITES]

    def draw(axes: Axes) -> None:
        axes.set_ylim(len(worst) - 0.5, -0.5)
        for column in _COLUMNS:
            _draw_column(axes, column, worst)

    keys = [
        Key(place(each.finding.site), each.finding.call or "", each.colour, each.number)
        for each in worst
    ]
    remark = "by bytes and by count"
    if len(entries) > len(worst):
        remark += f"; the first {len(worst)} of {len(entries):,}"
    return Panel("Worst sites", remark, draw, keys, least_height=0, has_x_axis=False)


def _draw_column(axes: Axes, column: _Column, entries: list[Entry]) -> None:
    most = max(max(map(column.amount, entries)), 1)
    for row, entry in enumerate(entries):
        length = max(_LONGEST_BAR * column.amount(entry) / most, 0.002)
        axes.barh(row, length, 0.5, column.left, color=entry.colour)
        left = column.left + length + 0.012
        label = LABEL.fit(column.label(entry), width_of(axes) * (1 - left))
        axes.text(left, row, label, va="center", **LABEL.options)
