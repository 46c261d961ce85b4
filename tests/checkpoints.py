"""For the tests of checkpoints and shortcuts."""

from clshim.model.model import Model
from clshim.model.site_totals import site_objects
from clshim.model.totals import total_calls
from clshim.report.report import make_report
from clshim.trace.format.layout import lib
from clshim.trace.format.segments import read_segment, segment_named
from clshim.trace.storage import Folder


def split_segments(folder):
    """Into one for each packet, so that a short run has many."""
    for path in list(folder.glob("*.segment*")):
        segment = segment_named(path.name)
        data = read_segment(Folder(folder), segment)
        path.unlink()
        while length := lib.packet_length(data, len(data)):
            (folder / segment.name).write_bytes(data[:length])
            segment, data = segment._replace(first_packet=segment.first_packet + 1), data[length:]
    return folder


def summary(model):
    """What folding must keep. Durations are left out, since some are estimates."""
    findings = [
        (each.kind, each.count, each.bytes, each.site, each.examples, each.stacks)
        for each in make_report(model, []).findings
        if each.kind in ("leak", "failed-call", "incomplete", "open-mapping", "use-after-release")
    ]
    sites = [
        (model.sites[each.site], *list(vars(each).values())[1:]) for each in site_objects(model)
    ]
    totals = [(each.totals.peak_bytes, each.totals.created.tolist()) for each in model.processes]
    return findings, sites, totals, total_calls(model)


def summary_of(path):
    return summary(Model(path).replay())
