"""Draws the clock on a panel: ticks, folds, and the moments of failures and the user's marks."""

from dataclasses import dataclass, field, replace

from matplotlib.axes import Axes

from clshim.report.plot import palette
from clshim.report.plot.clock import Clock
from clshim.report.plot.lettering import LABEL, SMALL
from clshim.report.plot.panel import width_of
from clshim.report.plot.scene import Moment, Scene

_ROW_HEIGHT = 0.19
_MOST_ROWS = 3
_LONGEST_LABEL = 2.8


@dataclass
class _Row:
    """A line of labels that keep their distance."""

    taken: list[tuple[float, float]] = field(default_factory=list)

    def is_free(self, left: float, right: float) -> bool:
        return all(right + 0.1 < start or end + 0.1 < left for start, end in self.taken)

    def claim(self, left: float, right: float) -> bool:
        if is_free := self.is_free(left, right):
            self.taken.append((left, right))
        return is_free


@dataclass(frozen=True)
class _Flag:
    moment: Moment
    text: str
    row: int
    points_left: bool


class TimeAxis:
    def __init__(self, scene: Scene, width: float, names_moments: bool) -> None:
        self._scene = scene
        self._flags = _flags(scene, width) if names_moments else []
        self.headroom = _ROW_HEIGHT * max((flag.row + 1 for flag in self._flags), default=0)

    def __call__(self, axes: Axes) -> None:
        clock = self._scene.clock
        axes.set_xlim(0, 1)
        _draw_ticks(axes, clock)
        for fold in clock.folds:
            left, right = clock.position(fold).tolist()
            axes.axvspan(
                left, right, fc="#ffffff80", ec=palette.OTHER, hatch="////", lw=0, zorder=3
            )
        for moment in self._scene.moments:
            line = {"lw": 1.4} if moment.entry else {"lw": 0.8, "dashes": (1.5, 2)}
            position = float(clock.position(moment.time_ns))
            axes.axvline(position, color=_colour(moment), zorder=4, **line)
        for flag in self._flags:
            _draw_flag(axes, flag, float(clock.position(flag.moment.time_ns)))


def axis_note(scene: Scene) -> str:
    note = "Times count from the start of the program."
    if scene.clock.folds:
        note += " Hatched strips fold away long waits, such as for the driver or the compiler."
    return note


def _colour(moment: Moment) -> str:
    return moment.entry.colour if moment.entry else palette.INK


def _draw_ticks(axes: Axes, clock: Clock) -> None:
    row, ticks = _Row(), []
    for tick in clock.fold_ticks() + clock.ticks():
        middle, half = tick.position * width_of(axes), SMALL.width(tick.label) / 2
        if row.claim(middle - half, middle + half):
            ticks.append(tick)
    axes.set_xticks([tick.position for tick in ticks], [tick.label for tick in ticks])


def _flags(scene: Scene, plot_width: float) -> list[_Flag]:
    """A label that finds no room is left out; its line stays."""
    rows, flags = [_Row() for _ in range(_MOST_ROWS)], []
    for moment in scene.moments:
        text = f"{moment.entry.number}: {moment.label}" if moment.entry else moment.label
        text = LABEL.fit(text, min(_LONGEST_LABEL, plot_width * 0.55))
        pole, width = float(scene.clock.position(moment.time_ns)) * plot_width, LABEL.width(text)
        points_left = pole + width > plot_width
        span = (pole - width - 0.15, pole) if points_left else (pole, pole + width + 0.15)
        row = next((number for number, row in enumerate(rows) if row.claim(*span)), None)
        if row is not None:
            flags.append(_Flag(moment, text, row, points_left))
    return flags


def _draw_flag(axes: Axes, flag: _Flag, position: float) -> None:
    def write(text: str, x_points: float, align: str, colour: str) -> None:
        axes.annotate(
            text,
            (position, 1),
            (x_points, 3 + flag.row * _ROW_HEIGHT * 72),
            xycoords="axes fraction",
            textcoords="offset points",
            ha=align,
            **replace(LABEL, colour=colour).options,
        )

    write("▼", 0, "center", _colour(flag.moment))
    write(flag.text, *((-6, "right") if flag.points_left else (6, "left")), palette.INK)
