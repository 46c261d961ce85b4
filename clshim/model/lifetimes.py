"""A sample of the lifetimes of one site's objects."""

from dataclasses import dataclass

import numpy as np

from clshim.model.process import Process
from clshim.trace.format.layout import Rows

_COLUMNS = ("created_ns", "released_ns", "ordinal")


@dataclass(frozen=True)
class Lifetime:
    created_ns: int
    released_ns: int | None


def sample_lifetimes(series: list[tuple[Process, int]], most: int) -> list[Lifetime]:
    """Oldest first, spread over the run. Neither live nor released ones get crowded out."""
    tables, created, live = [], 0, 0
    for process, row in series:
        tables.append(_known(process, row) + np.array([0, 0, created]))
        created += int(process.tables.series["created"][row])
        live += int(process.tables.series["count"][row])
    known, least = np.concatenate(tables), most // 4
    live_share = max(round(most * live / max(created, 1)), min(live, least))
    live_share = min(live_share, most - min(created - live, least))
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
