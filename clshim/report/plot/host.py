"""A process's host memory, against what its OpenCL objects hold."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from clshim import units
from clshim.model.bands import brief_peaks, thinned
from clshim.model.process import Process
from clshim.report.plot import palette
from clshim.report.plot.panel import Key, Panel
from clshim.report.plot.scales import scale_bytes
from clshim.report.plot.scene import Entry, Scene, place
from clshim.trace.layout import Rows


def host_panel(scene: Scene, entry: Entry | None) -> Panel | None:
    """Of the finding's hungriest process, or else the trace's."""
    processes = [process for process, _ in entry.subjects] if entry else scene.processes
    sampled = [process for process in processes if len(process.host_memory) > 1]
    if not sampled:
        return None
    process = max(sampled, key=lambda each: int(each.host_memory["bytes"].max()))
    edges, samples = scene.clock.edges_ns, process.tables.samples
    host = thinned(process.host_memory["time_ns"], process.host_memory["bytes"], edges)
    opencl = thinned(samples["end_ns"], samples["bytes"], edges)
    opencl = np.maximum(opencl, brief_peaks(process, "bytes", edges))
    is_blamed = entry is not None and entry.kind == "host-growth"
    before = _level_before(process, entry) if entry and is_blamed else host.max()

    keys = [
        Key("host memory", f"{units.size(host.max())} at its peak", palette.OTHER),
        Key(
            "OpenCL objects",
            f"{units.size(opencl.max())} at their peak",
            palette.BLAMELESS[0],
            line="-",
        ),
    ]
    if entry and is_blamed:
        keys.insert(0, _growth_key(entry))

    def draw(axes: Axes) -> None:
        fill = partial(axes.stairs, edges=scene.clock.edges, fill=True, linewidth=0)
        if is_blamed:
            fill(host, color=keys[0].colour, label=keys[0].name)
        fill(np.minimum(host, before + opencl), color=palette.OTHER, label="host memory")
        axes.stairs(opencl, scene.clock.edges, baseline=None, color=palette.BLAMELESS[0], lw=2)
        scale_bytes(axes, max(host.max(), opencl.max()))

    remark = "against what live OpenCL objects hold" + scene.whose(process)
    entries = [entry] if entry else []
    return Panel("Host memory", remark, draw, keys, entries, 2.1 if entry else 1.45, is_timed=True)


def _level_before(process: Process, entry: Entry) -> float:
    """What the peak would be without the finding's share: all above it is drawn as unexplained."""
    host: Rows = process.host_memory["bytes"]
    unexplained = (entry.finding.bytes or entry.finding.count or 0) / len(entry.subjects)
    return max(float(host.max()) - unexplained - int(process.tables.totals["peak_bytes"]), 0)


def _growth_key(entry: Entry) -> Key:
    finding, details = entry.finding, entry.finding.details
    rate = place(finding.site) if finding.site else ""
    if per_item := details.get("bytes_per_work_item"):
        rate = f"{units.size(per_item)} per work-item of {details.get('kernel') or 'a kernel'}"
    elif per_call := details.get("bytes_per_call"):
        rate = f"{units.size(per_call)} per call"
    size = units.size(finding.bytes or finding.count or 0)
    return Key(f"{size} unexplained", rate, entry.colour, entry.number)
