"""The builds so far, where one source is built again and again."""

import numpy as np
from matplotlib.axes import Axes

from clshim import units
from clshim.diagnose.wording import place
from clshim.model.bands import thinned
from clshim.report.plot.areas import fill_steps
from clshim.report.plot.panel import Key, Panel
from clshim.report.plot.scales import scale_counts
from clshim.report.plot.scene import Entry, Scene


def builds_panel(scene: Scene, entry: Entry) -> Panel:
    clock, finding = scene.clock, entry.finding
    samples = [process.tables.samples for process in scene.report.processes_of(finding)]
    builds = np.sum(
        [thinned(each["end_ns"], each["builds"], clock.edges_ns) for each in samples], 0
    )

    def draw(axes: Axes) -> None:
        fill_steps(axes, scene, builds, entry.colour, "builds")
        scale_counts(axes, builds.max())

    spent = units.duration(finding.details["seconds"] * 1e9)
    name = f"{units.counted(finding.count or 0, 'build')}, taking {spent}"
    key = Key(name, place(finding.site), entry.colour, entry.number)
    remark = "so far, of this program and any other"
    return Panel("Builds", remark, draw, [key], [entry], least_height=1.1, is_timed=True)
