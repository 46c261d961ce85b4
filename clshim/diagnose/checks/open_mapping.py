"""open-mapping: memory that was mapped and never unmapped."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.incidents import MOST_EXAMPLES
from clshim.diagnose.shares import process_shares
from clshim.diagnose.stacks import StackTally
from clshim.model.columns import sums_by
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.tables import Objects
from clshim.opencl.functions import function_name


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = defaultdict(list)
    for process in (process for process in model.processes if process.has_exited):
        objects = process.objects
        mappings = objects[objects.is_open_mapping]
        series_of = process.origins.series[mappings.origin]
        for series in np.unique(series_of).tolist():
            own = mappings[series_of == series]
            kind = "svm" if "SVM" in function_name(int(own.function[0])) else "mem"
            groups[int(process.series.site[series]), kind].append((process, series, own))
    return [_finding(model, site, kind, group) for (site, kind), group in groups.items()]


def _covered_bytes(mappings: Objects) -> int:
    """Overlapping mappings of one storage count once."""
    bounds = np.concatenate([mappings.offset, mappings.offset + mappings.size])
    order = np.lexsort((bounds, np.tile(mappings.storage_number, 2)))
    depth = np.cumsum(np.where(order < len(mappings), 1, -1))
    return int(np.diff(bounds[order])[depth[:-1] > 0].sum())


def _piles_up(mappings: Objects) -> bool:
    """One mapping of each object goes with the object. Several of one object only add up."""
    return len(np.unique(mappings.number)) < len(mappings)


def _finding(
    model: Model, site: int, kind: str, group: list[tuple[Process, int, Objects]]
) -> Finding:
    tally = StackTally()
    for process, _, mappings in group:
        for stack, count in sums_by(mappings.created_stack):
            tally.add("mapped", process, stack, count)
        for stack, count in sums_by(mappings.used_stack[mappings.used_stack > 0]):
            tally.add("created", process, stack, count)  # a mapping keeps its object's stack there
    count = sum(len(mappings) for _, _, mappings in group)
    size = sum(_covered_bytes(mappings) for _, _, mappings in group)
    made = sum(int(process.series.created[series]) for process, series, _ in group)
    process, _, mappings = group[0]
    call = function_name(int(mappings.function[0]))
    numbers = filter(None, np.unique(mappings.number)[:MOST_EXAMPLES].tolist())
    unmap = "clEnqueueSVMUnmap" if kind == "svm" else "clEnqueueUnmapMemObject"
    return Finding(
        "open-mapping",
        Severity.ERROR if any(_piles_up(each) for _, _, each in group) else Severity.WARNING,
        f"{units.counted(count, 'mapping')} from {call} {'was' if count == 1 else 'were'} never "
        f"unmapped, covering {units.size(size)}.",
        f"Call {unmap} once for each map, before the device uses the memory or it is released.",
        object=kind,
        count=count,
        bytes=size,
        call=call,
        site=model.sites[site],
        evidence=[
            f"This line made {made:,} mappings, of which the program unmapped {made - count:,}."
        ]
        * (made > count),
        examples=[process.object_name(kind, number) for number in numbers],
        stacks=tally.stacks(),
        details=process_shares((one, len(each), _covered_bytes(each)) for one, _, each in group),
        subjects=[Subject(process.number, series) for process, series, _ in group],
    )
