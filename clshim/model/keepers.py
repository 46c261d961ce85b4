"""What holds what at the end of a run: live objects by site, and the released ones behind them."""

from dataclasses import dataclass, field

import numpy as np

from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.retention import holdings, own_bytes
from clshim.model.sums import sums_by
from clshim.opencl.types import OBJECT_TYPES

SiteAndType = tuple[int, str]


@dataclass
class Group:
    """One site's objects of one type."""

    site: int
    type: str
    count: int = 0
    bytes: int = 0  # their own
    kept: dict[SiteAndType, "Group"] = field(default_factory=dict)  # released, but kept alive

    @property
    def total_bytes(self) -> int:
        return self.bytes + sum(group.bytes for group in self.kept.values())


def keepers(model: Model) -> list[Group]:
    """The largest first. A released object shows under each site that keeps it alive."""
    groups: dict[SiteAndType, Group] = {}
    for process in model.processes:
        if process.tables.totals["objects"]:
            _add_process(groups, process)
    return sorted(groups.values(), key=lambda group: (-group.total_bytes, -group.count))


def _add_process(groups: dict[SiteAndType, Group], process: Process) -> None:
    tables = process.tables
    held, storage = holdings(tables), own_bytes(tables.objects)
    series_of = tables.origins["series"][tables.objects["origin"]].astype(np.int64)
    names = tables.series[["site", "kind"]].tolist()

    def group_of(among: dict[SiteAndType, Group], series: int) -> Group:
        key = names[series][0], OBJECT_TYPES[names[series][1]]
        return among.setdefault(key, Group(*key))

    for series, count, size in sums_by(series_of[held.live], storage[held.live]):
        group = group_of(groups, series)
        group.count += count
        group.bytes += size
    keeper, kept = np.divmod(np.unique(series_of[held.keepers] << 32 | held.kept), 1 << 32)
    for pair, count, size in sums_by(keeper << 32 | series_of[kept], storage[kept]):
        group = group_of(group_of(groups, pair >> 32).kept, pair % (1 << 32))
        group.count += count
        group.bytes += size
