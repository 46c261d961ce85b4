"""Lays out text and panels from the top of a figure down. Lengths are in inches."""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch
from matplotlib.transforms import Affine2D

from clshim.report.plot import palette
from clshim.report.plot.lettering import LABEL, SMALL, TITLE, Type
from clshim.report.plot.panel import MARGIN, WIDE, Key, Layout, Panel

DPI = 130
CHIP = 0.19

_KEY_LEFT = WIDE.plot_left + WIDE.plot_width + 0.22
_NUMBER = Type(8, weight="bold")


class NotebookFigure(Figure):
    """Shows in a notebook even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


class Sheet:
    """`top` is how far down it has been filled."""

    def __init__(self, top: float, layout: Layout = WIDE) -> None:
        self.top = top
        self.layout = layout
        self._figure = NotebookFigure((layout.width, 1), dpi=DPI, facecolor=palette.PAPER)
        self._to_fractions = Affine2D()  # known only once the height is
        self._inches = self._to_fractions + self._figure.transFigure
        self._axes: list[tuple[Axes, float, float]] = []

    def finish(self) -> Figure:
        self._figure.set_size_inches(self.layout.width, self.top)
        self._to_fractions.scale(1 / self.layout.width, -1 / self.top).translate(0, 1)
        for axes, top, height in self._axes:
            bottom = 1 - (top + height) / self.top
            across = axes.get_position()
            axes.set_position((across.x0, bottom, across.width, height / self.top))
        return self._figure

    def text(self, left: float, middle: float, text: str, style: Type, align: str = "left") -> None:
        baseline = middle + style.size * 0.36 / 72
        self._figure.text(left, baseline, text, ha=align, transform=self._inches, **style.options)

    def paragraph(self, text: str, style: Type, left: float = MARGIN, most_lines: int = 1) -> None:
        room = self.layout.width - MARGIN - left
        lines = style.wrap(text, room, most_lines) if most_lines > 1 else [style.fit(text, room)]
        for line in lines:
            self.text(left, self.top + style.line_height / 2, line, style)
            self.top += style.line_height

    def rule(self) -> None:
        self._line(MARGIN, self.layout.width - MARGIN, self.top, color=palette.RULE, lw=0.8)

    def chip(self, left: float, middle: float, colour: str, number: int | None = None) -> None:
        corner, shape = (left, middle - CHIP / 2), "round,pad=0,rounding_size=0.04"
        self._figure.add_artist(
            FancyBboxPatch(corner, CHIP, CHIP, shape, fc=colour, lw=0, transform=self._inches)
        )
        if number and number < 100:
            style = replace(_NUMBER, colour=palette.ink_on(colour))
            self.text(left + CHIP / 2, middle, str(number), style, "center")

    def panel(self, panel: Panel, headroom: float, decorate: Callable[[Axes], None] | None) -> None:
        """`decorate` may write in the `headroom` between the title and the picture."""
        if not self.layout.is_captioned:
            self._title(panel)
        self.top += headroom

        axes = self._plain_axes(panel)
        panel.draw(axes)
        if decorate:
            decorate(axes)
        for row, key in enumerate([] if self.layout.is_captioned else panel.keys):
            self._key(key, self.top + (row + 0.5) * panel.height / len(panel.keys))
        self.top += panel.height + (0.42 if panel.has_x_axis else 0.2)

    def _title(self, panel: Panel) -> None:
        middle, remark_left = self.top + 0.1, MARGIN + TITLE.width(panel.title) + 0.1
        self.text(MARGIN, middle, panel.title, TITLE)
        remark = SMALL.fit(panel.remark, self.layout.width - MARGIN - remark_left)
        self.text(remark_left, middle + 0.012, remark, SMALL)
        self.top += 0.32

    def _plain_axes(self, panel: Panel) -> Axes:
        layout = self.layout
        left, width = layout.plot_left / layout.width, layout.plot_width / layout.width
        axes = self._figure.add_axes((left, 0, width, 1), xticks=[], yticks=[], xlim=(0, 1))
        axes.set_label(panel.title)
        axes.set_axisbelow(True)
        axes.spines[:].set(visible=False, color=palette.MUTED, linewidth=0.7)
        axes.spines["bottom"].set_visible(panel.has_x_axis)
        axes.tick_params(labelsize=SMALL.size, colors=palette.MUTED, grid_color=palette.RULE)
        axes.tick_params(axis="y", length=0, grid_linewidth=0.6)
        self._axes.append((axes, self.top, panel.height))
        return axes

    def _key(self, key: Key, middle: float) -> None:
        if key.line:
            self._line(_KEY_LEFT, _KEY_LEFT + CHIP, middle, color=key.colour, lw=1.4, ls=key.line)
        else:
            self.chip(_KEY_LEFT, middle, key.colour, key.number)
        left = _KEY_LEFT + CHIP + 0.09
        room = self.layout.width - left - 0.15
        self.text(left, middle - 0.08 * bool(key.detail), LABEL.fit(key.name, room), LABEL)
        self.text(left, middle + 0.08, SMALL.fit(key.detail, room), SMALL)

    def _line(self, left: float, right: float, y: float, **style: Any) -> None:
        self._figure.add_artist(Line2D([left, right], [y, y], transform=self._inches, **style))
