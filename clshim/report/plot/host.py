"""A process's host memory, against what its OpenCL objects hold."""

import numpy as np
from matplotlib.axes import Axes

from clshim import units
from clshim.model.columns import Array
from clshim.model.process import Process
from clshim.report.plot import palette
from clshim.report.plot.bands import thinned, with_brief_peaks
from clshim.report.plot.panel import Key, Panel
from clshim.report.plot.scales import scale_bytes
from clshim.report.plot.scene import Entry, Scene
from clshim.report.plot.time_axis import fill_steps, line_steps


def host_panel(scene: Scene, entry: Entry | None) -> Panel | None:
    """Of the finding's hungriest process, or else the trace's."""
    processes = scene.report.processes_of(entry.finding) if entry else scene.processes
    sampled = [process for process in processes if len(process.host_memory) > 1]
    if not sampled:
        return None
    process = max(sampled, key=lambda each: int(each.host_memory.bytes.max()))
    host, opencl = _levels(process, scene.clock.edges_ns)
    keys = [
        Key("host memory", f"{units.size(host.max())} at its peak", palette.OTHER),
        Key("OpenCL objects", f"{units.size(opencl.max())} at most", palette.BLAMELESS, line="-"),
    ]
    unexplained = np.zeros_like(host)
    if entry and entry.kind == "host-growth":
        keys.insert(0, _growth_key(entry))
        unexplained = unexplained_levels(scene, entry, process, host - opencl)

    def draw(axes: Axes) -> None:
        if unexplained.any():
            fill_steps(axes, scene, host, keys[0].colour, keys[0].name)
        fill_steps(axes, scene, np.maximum(host - unexplained, 0), palette.OTHER, "host memory")
        line_steps(axes, scene, opencl, keys[-1].colour, keys[-1].name)
        scale_bytes(axes, max(host.max(), opencl.max()))

    remark = "against what live OpenCL objects hold" + scene.whose(process)
    entries = [entry] if entry else []
    return Panel("Host memory", remark, draw, keys, entries, 2.1 if entry else 1.45, is_timed=True)


def _levels(process: Process, edges_ns: Array) -> tuple[Array, Array]:
    """Host memory is only sampled now and then, so a line joins its samples."""
    times, sizes = process.host_memory.time_ns, process.host_memory.bytes
    host = np.interp(edges_ns[1:], times, sizes, left=0)
    is_sampled = np.diff(np.searchsorted(times, edges_ns, side="right")) > 0
    host[is_sampled] = thinned(times, sizes, edges_ns)[is_sampled]
    return host * (edges_ns[:-1] < process.end_ns), asked_levels(process, edges_ns)


def asked_levels(process: Process, edges_ns: Array) -> Array:
    """The bytes that its live objects asked for."""
    levels = thinned(process.samples.end_ns, process.samples.bytes, edges_ns)
    levels = with_brief_peaks(levels, process, "bytes", edges_ns)
    return np.asarray(levels * (edges_ns[:-1] < process.end_ns))


def unexplained_levels(scene: Scene, entry: Entry, process: Process, excess: Array) -> Array:
    """The finding's share: its bytes, counted down from where its growth ended."""
    size = (entry.finding.bytes or 0) / len(entry.subjects)
    end_ns = next(at.time_ns for each, at in entry.subjects if each is process)
    end = int(np.searchsorted(scene.clock.edges_ns[1:-1], end_ns or process.end_ns))
    share = np.clip(excess - (excess[end] - size), 0, size)
    share[: max(np.flatnonzero(share[:end] == 0), default=0)] = 0
    return np.asarray(share)


def _growth_key(entry: Entry) -> Key:
    finding, details = entry.finding, entry.finding.details
    rate = f"{units.size(details['bytes_per_call'])} per {finding.call or 'call'}"
    if per_item := details.get("bytes_per_work_item"):
        rate = f"{units.size(per_item)} per work-item of {details['kernel'] or 'a kernel'}"
    return Key(f"{units.size(finding.bytes or 0)} unexplained", rate, entry.colour, entry.number)
