"""How long each iteration of a loop took."""

import numpy as np
from matplotlib.axes import Axes

from clshim import units
from clshim.diagnose.wording import place
from clshim.model.columns import Array
from clshim.model.tables import Iterations
from clshim.opencl.types import noun
from clshim.report.plot import palette
from clshim.report.plot.panel import Key, Panel
from clshim.report.plot.scales import round_step, scale_durations
from clshim.report.plot.scene import Entry, Scene

_STALL = 2.0  # times the last tenth's median: slower iterations are drawn at the top edge


def iterations_panel(scene: Scene, entry: Entry) -> Panel:
    details = entry.finding.details
    first, last = details["first_iteration_ns"], details["last_iteration_ns"]
    loops = [
        (each, each.iterations[each.iterations.stack == at.stack]) for each, at in entry.subjects
    ]
    # Of several loops on one line, the one that the finding's numbers describe.
    process, iterations = min(loops, key=lambda loop: abs(_last_tenth_ns(loop[1]) - last))
    numbers, times = iterations.number.astype(np.float64), iterations.interval_ns
    top = min(float(times.max()), max(first, last) * _STALL)

    def draw(axes: Axes) -> None:
        _draw_iterations(axes, numbers, times, top, entry.colour)
        axes.axhline(first, color=palette.INK, lw=1.2, ls="--")
        scale_durations(axes, top)

    keys = [
        Key(f"{units.duration(last)} by the end", _companion(entry), entry.colour, entry.number),
        Key(
            f"{units.duration(first)} at first", "median of the first tenth", palette.INK, line="--"
        ),
    ]
    remark = "against the iteration's number" + scene.whose(process)
    if stalls := int((times > top).sum()):
        remark += f"; ▲ marks {stalls:,} above the scale, of up to {units.duration(times.max())}"
    return Panel("Time per iteration", remark, draw, keys, [entry], least_height=1.8)


def _last_tenth_ns(loop: Iterations) -> float:
    return float(np.median(loop.interval_ns[loop.number >= loop.number[-1] * 0.9]))


def _companion(entry: Entry) -> str:
    if pile := entry.finding.details["grows_with"]:
        return f"in step with the {pile['kind']} of {noun(pile['object'] or 'object')}s"
    return place(entry.finding.site)


def _draw_iterations(axes: Axes, numbers: Array, times: Array, top: float, colour: str) -> None:
    fits = times <= top
    axes.plot(numbers[fits], times[fits], "o", ms=2.6, mew=0, c=colour, label="iterations")
    axes.plot(numbers[~fits], np.full((~fits).sum(), top), "^", ms=4, mew=0, c=colour)
    ticks = np.arange(0, numbers[-1] * 1.012, round_step(max(numbers[-1] / 6, 1))).tolist()
    axes.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    axes.set_xlim(0, numbers[-1] * 1.015)
