"""The worst sites side by side, by bytes and by count: events have no size."""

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


def sites_panel(scene: Scene) -> Panel | None:
    entries = scene.alarms(*tagged(Tag.OBJECTS))
    if len(entries) < 2:
        return None  # the list of findings has said it all
    worst = entries[:_MOST_SITES]

    def draw(axes: Axes) -> None:
        axes.set_ylim(len(worst) - 0.5, -0.5)
        sizes = [each.finding.bytes or 0 for each in worst]
        labels = [units.size(size) if size else "no size" for size in sizes]
        _draw_column(axes, 0, worst, sizes, labels)
        counts = [each.finding.count or 0 for each in worst]
        nouns = [noun(each.finding.object or "object") for each in worst]
        _draw_column(axes, 0.42, worst, counts, list(map(units.counted, counts, nouns)))

    keys = [
        Key(place(each.finding.site), each.finding.call or "", each.colour, each.number)
        for each in worst
    ]
    remark = "by bytes and by count"
    if len(entries) > len(worst):
        remark += f"; the first {len(worst)} of {len(entries):,}"
    return Panel("Worst sites", remark, draw, keys, least_height=0, has_x_axis=False)


def _draw_column(
    axes: Axes, left: float, entries: list[Entry], amounts: list[int], labels: list[str]
) -> None:
    for row, (entry, amount, label) in enumerate(zip(entries, amounts, labels, strict=True)):
        length = max(_LONGEST_BAR * amount / max(*amounts, 1), 0.002)
        axes.barh(row, length, 0.5, left, color=entry.colour)
        x = left + length + 0.012
        axes.text(x, row, LABEL.fit(label, width_of(axes) * (1 - x)), va="center", **LABEL.options)
