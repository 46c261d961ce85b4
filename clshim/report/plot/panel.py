"""One picture with its title and key, before it has a place on a sheet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib.axes import Axes

from clshim.report.plot.scene import Entry

WIDTH = 11.5  # of a sheet, in inches
MARGIN = 0.35
PLOT_LEFT = 1.1
PLOT_WIDTH = 6.95
KEY_HEIGHT = 0.37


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
