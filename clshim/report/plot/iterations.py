"""How long each iteration of a loop took."""

import numpy as np
from matplotlib.axes import Axes

from clshim import units
from clshim.diagnose.wording import place
from clshim.report.plot import palette
from clshim.report.plot.panel import Key, Panel
from clshim.report.plot.scales import round_step, scale_durations, short_count
from clshim.report.plot.scene import Entry, Scene
from clshim.trace.layout import Rows

_STALL = 2.0  # times the last tenth's median: slower iterations are drawn at the top edge


def iterations_panel(scene: Scene, entry: Entry) -> Panel | None:
    loops = [(process, at.stack) for process, at in entry.subjects if at.stack is not None]
    if not loops:
        return None
    process, stack = loops[0]
    laps = process.tables.laps[process.tables.laps["stack"] == stack]
    if len(laps) < 2:
        return None
    numbers, times = laps["iteration"].astype(np.float64), laps["interval_ns"]
    tenth = numbers[-1] / 10
    first = float(np.median(times[numbers <= max(tenth, numbers[0])]))
    last = float(np.median(times[numbers >= numbers[-1] - tenth]))
    top = min(float(times.max()), max(first, last) * _STALL)

    def draw(axes: Axes) -> None:
        _draw_laps(axes, numbers, times, top, entry.colour)
        axes.axhline(first, color=palette.INK, lw=1.2, ls="--")
        scale_durations(axes, top)

    keys = [
        Key(
            f"{units.duration(last)} by the end",
            place(entry.finding.site),
            entry.colour,
            entry.number,
        ),
        Key(
            f"{units.duration(first)} at first", "median of the first tenth", palette.INK, line="--"
        ),
    ]
    remark = "against the iteration's number" + scene.whose(process)
    if stalls := int((times > top).sum()):
        remark += f"; ▲ marks {stalls:,} off the scale, of up to {units.duration(times.max())}"
    return Panel("Time per iteration", remark, draw, keys, [entry], least_height=1.8)


def _draw_laps(axes: Axes, numbers: Rows, times: Rows, top: float, colour: str) -> None:
    fits = times <= top
    axes.plot(numbers[fits], times[fits], "o", ms=2.6, mew=0, c=colour, label="iterations")
    axes.plot(numbers[~fits], np.full((~fits).sum(), top), "^", ms=4, mew=0, c=colour)
    ticks = np.arange(0, numbers[-1] * 1.012, round_step(max(numbers[-1] / 7, 1))).tolist()
    axes.set_xticks(ticks, [short_count(tick) for tick in ticks])
    axes.set_xlim(0, numbers[-1] * 1.015)
