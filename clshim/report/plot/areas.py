"""Draws a value for each of the clock's bins, as steps."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from clshim.model.columns import Array
from clshim.report.plot.scene import Scene


def fill_steps(axes: Axes, scene: Scene, values: Array, colour: str, label: str) -> None:
    corners = _corners(scene, values)
    outline = np.vstack([[0, 0], corners, [corners[-1, 0], 0]])
    axes.add_artist(Polygon(outline, facecolor=colour, linewidth=0, label=label))


def line_steps(axes: Axes, scene: Scene, values: Array, colour: str, label: str) -> None:
    axes.plot(*_corners(scene, values).T, color=colour, lw=1.8, clip_on=False, label=label)


def _corners(scene: Scene, values: Array) -> Array:
    """Only where the value changes."""
    changes = np.flatnonzero(np.diff(values, prepend=np.nan))
    edges = np.minimum(np.append(scene.clock.edges[changes], 1), scene.known_until)
    return np.column_stack([edges.repeat(2)[1:-1], values[changes].repeat(2)])
