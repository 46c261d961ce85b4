"""A sample of the lifetimes of one site's objects."""

from dataclasses import dataclass

import numpy as np

from clshim.model.process import Process
from clshim.trace.layout import Rows

_COLUMNS = ("created_ns", "released_ns", "ordinal")


@dataclass(frozen=True)
class Lifetime:
    created_ns: int
    released_ns: int | None


def sample_lifetimes(series: list[tuple[Process, int]], most: int) -> list[Lifetime]:
    """Oldest first, spread over the run, with released and live objects in their true shares."""
    known = np.concatenate([_known(process, row) for process, row in series])
    rows = [process.tables.series[row] for process, row in series]
    created, live = (sum(int(row[name]) for row in rows) for name in ("created", "count"))
    most = min(most, created)
    live_share = round(most * live / max(created, 1))
    live_share = min(max(live_share, live > 0), most - (live < created))
    is_live = known[:, 1] < 0
    chosen = _spread(known[is_live], live_share) + _spread(known[~is_live], most - live_share)
    return [Lifetime(start, end if end >= 0 else None) for start, end in sorted(chosen)]


def _known(process: Process, series: int) -> Rows:
    """The _COLUMNS of the objects that are alive, and of the deleted ones on record."""
    tables = process.tables
    is_wanted = tables.origins["series"] == series
    objects, deleted = tables.objects, tables.deleted
    is_held = (objects["references"] > 0) | (objects["holders"] > 0)
    return np.concatenate(
        [
            np.column_stack([table[name][chosen] for name in _COLUMNS])
            for table, chosen in (
                (objects, is_held & is_wanted[objects["origin"]]),
                (deleted, is_wanted[deleted["origin"]]),
            )
        ]
    )


def _spread(known: Rows, count: int) -> list[list[int]]:
    """Those nearest to evenly spaced places in their site's order of creation."""
    if len(known) > count:
        known = known[np.argsort(known[:, 2], kind="stable")]
        places = np.linspace(known[0, 2], known[-1, 2], count)
        known = known[np.unique(np.searchsorted(known[:, 2], places))]
    return list(known[:, :2].tolist())
