"""One picture with its title and key, before it has a place on a sheet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib.axes import Axes

from clshim.report.plot.scene import Entry

MARGIN = 0.35
KEY_HEIGHT = 0.37

_NARROW = 3.8


@dataclass(frozen=True)
class Layout:
    """Across a sheet, in inches."""

    width: float
    plot_left: float
    plot_width: float
    is_captioned: bool = False  # its page gives the title and the key


WIDE = Layout(11.5, 1.1, 6.95)


def width_of(axes: Axes) -> float:
    """In inches."""
    return axes.bbox.width / axes.figure.dpi


@dataclass(frozen=True)
class Key:
    """An item of the legend, to the right of the picture."""

    name: str
    detail: str
    colour: str
    number: int | None = None  # of its finding
    line: Literal["-", "--"] | None = None  # where it stands for a line and not an area


@dataclass(frozen=True)
class Panel:
    title: str
    remark: str  # follows the title, in smaller type
    draw: Callable[[Axes], None]
    keys: Sequence[Key] = ()  # from the top down, each in an equal share of the height
    entries: Sequence[Entry] = ()  # the findings that it shows
    least_height: float = 1.45
    is_timed: bool = False  # its x axis is the scene's clock
    has_x_axis: bool = True

    @property
    def height(self) -> float:
        return max(self.least_height, len(self.keys) * KEY_HEIGHT)


def narrow_layout(panel: Panel) -> Layout:
    """For a phone."""
    left, right = (0.7, 0.25) if panel.has_x_axis else (0.1, 0.1)
    return Layout(_NARROW, left, _NARROW - left - right, is_captioned=True)
