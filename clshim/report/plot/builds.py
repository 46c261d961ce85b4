"""The time that went into building one source again and again, against the whole run's."""

from clshim import units
from clshim.diagnose.wording import place
from clshim.report.plot import palette
from clshim.report.plot.bars import Bar, bars_panel
from clshim.report.plot.panel import Key, Panel
from clshim.report.plot.scene import Entry, Scene


def builds_panel(scene: Scene, entry: Entry) -> Panel:
    finding, processes = entry.finding, scene.report.processes_of(entry.finding)
    spent_ns = finding.details["seconds"] * 1e9
    whole_ns = sum(process.end_ns - process.reader.start_ns for process in processes)
    share = f"{spent_ns / max(whole_ns, 1):.0%} of the run"
    bars = [
        Bar(
            f"{units.duration(spent_ns)} in {units.counted(finding.count or 0, 'build')}",
            spent_ns,
            Key(share, place(finding.site), entry.colour, entry.number),
        ),
        Bar(
            f"{units.duration(whole_ns)} in all",
            whole_ns,
            Key("the whole run", "from its first OpenCL call", palette.OTHER),
        ),
    ]
    remark = f"summed over {len(processes)} processes" if len(processes) > 1 else ""
    return bars_panel("Time spent rebuilding", remark, entry, bars, max(spent_ns, whole_ns))
