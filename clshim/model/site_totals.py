"""What each line created and called, summed over a trace's processes."""

from dataclasses import dataclass

import numpy as np

from clshim.model.columns import tuples
from clshim.model.model import Model
from clshim.opencl.functions import function_name
from clshim.opencl.types import OBJECT_TYPES


@dataclass
class SiteObjects:
    site: int
    type: str
    created: int = 0
    live: int = 0  # at the end
    live_bytes: int = 0
    most_live: int = 0  # in any one process
    most_bytes: int = 0


@dataclass
class SiteCalls:
    site: int
    function: str
    calls: int = 0
    failures: int = 0
    total_ns: int = 0
    estimated: int = 0  # calls whose duration is that of similar ones


def site_objects(model: Model) -> list[SiteObjects]:
    """Those that held the most come first."""
    sums: dict[tuple[int, int], SiteObjects] = {}
    for process in model.processes:
        series, points = process.series, process.points
        most_bytes = series.peak_bytes.copy()
        np.maximum.at(most_bytes, points.series, points.most_bytes)
        wanted = (series.site >= 0) & (series.kind < len(OBJECT_TYPES))
        own = series[wanted]
        columns = own.site, own.kind, own.created, own.count, own.bytes, own.peak_count
        for site, kind, created, live, live_bytes, most_live, most in tuples(
            *columns, most_bytes[wanted]
        ):
            each = sums.setdefault((site, kind), SiteObjects(site, OBJECT_TYPES[kind]))
            each.created += created
            each.live += live
            each.live_bytes += live_bytes
            each.most_live = max(each.most_live, most_live)
            each.most_bytes = max(each.most_bytes, most)
    return sorted(
        sums.values(), key=lambda each: (-each.most_bytes, -each.most_live, -each.created)
    )


def site_calls(model: Model) -> list[SiteCalls]:
    """Those that took the most time come first."""
    sums: dict[tuple[int, int], SiteCalls] = {}
    for process in model.processes:
        stacks = process.stack_tallies[process.stack_tallies.calls > 0]
        columns = stacks.site, stacks.function, stacks.calls, stacks.failures, stacks.total_ns
        for site, function, calls, failures, total_ns, estimated in tuples(
            *columns, stacks.estimated
        ):
            if (site, function) not in sums:
                sums[site, function] = SiteCalls(site, function_name(function))
            each = sums[site, function]
            each.calls += calls
            each.failures += failures
            each.total_ns += total_ns
            each.estimated += estimated
    return sorted(sums.values(), key=lambda each: -each.total_ns)
