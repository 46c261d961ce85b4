"""Puts the heading and the panels on sheets, and writes them out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure

from clshim.report.plot.choice import choose_panels
from clshim.report.plot.heading import write_heading
from clshim.report.plot.lettering import SMALL
from clshim.report.plot.panel import WIDE, Layout, Panel
from clshim.report.plot.scene import Scene
from clshim.report.plot.sheet import Sheet
from clshim.report.plot.time_axis import TimeAxis, axis_note
from clshim.report.report import Report

_MOST_PANELS = 7


def figure(report: Report) -> Figure:
    """The post-mortem figure. It belongs to no pyplot window, and needs no display."""
    scene = Scene(report)
    panels = choose_panels(scene)[:_MOST_PANELS]
    with _own_settings():
        sheet = Sheet(top=0.22)
        write_heading(sheet, scene)
        if panels:
            sheet.rule()
            sheet.top += 0.14
        _add_panels(sheet, scene, panels)
        if any(panel.is_timed for panel in panels):
            sheet.paragraph(axis_note(scene), SMALL)
            sheet.top += 0.14
        return sheet.finish()


def lone_panel(scene: Scene, panel: Panel, layout: Layout = WIDE) -> Figure:
    with _own_settings():
        sheet = Sheet(top=0.12, layout=layout)
        _add_panels(sheet, scene, [panel])
        return sheet.finish()


def save(drawing: Figure, file: BinaryIO, kind: str) -> None:
    """`kind` is png, svg or pdf. The same trace gives the same bytes, and text stays text."""
    dates = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    with _own_settings():
        drawing.savefig(file, format=kind, metadata=dates.get(kind))


def _add_panels(sheet: Sheet, scene: Scene, panels: list[Panel]) -> None:
    first_timed = next((panel for panel in panels if panel.is_timed), None)
    width = sheet.layout.plot_width
    for panel in panels:
        axis = (
            TimeAxis(scene, width, names_moments=panel is first_timed) if panel.is_timed else None
        )
        sheet.panel(panel, axis.headroom if axis else 0, axis)


@contextmanager
def _own_settings() -> Iterator[None]:
    """The user's matplotlibrc or style would upset the layout; it is back in force afterwards."""
    ours = {"svg.fonttype": "none", "svg.hashsalt": "clshim", "pdf.fonttype": 42}
    with matplotlib.style.context(["default", ours]):
        yield
