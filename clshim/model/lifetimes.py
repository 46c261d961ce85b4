"""A sample of the lifetimes of one site's objects."""

from dataclasses import dataclass

import numpy as np

from clshim.model.process import Process
from clshim.trace.layout import Rows


@dataclass(frozen=True)
class Lifetime:
    created_ns: int
    released_ns: int | None


def sample_lifetimes(series: list[tuple[Process, int]], most: int) -> list[Lifetime]:
    """Oldest first, spread over the run, with released and live objects in their true shares."""
    pairs = np.concatenate([_known(process, row) for process, row in series])
    rows = [process.tables.series[row] for process, row in series]
    created, live = (sum(int(row[name]) for row in rows) for name in ("created", "count"))
    most = min(most, created)
    live_share = round(most * live / max(created, 1))
    live_share = min(max(live_share, live > 0), most - (live < created))
    is_live = pairs[:, 1] < 0
    chosen = _spread(pairs[is_live], live_share) + _spread(pairs[~is_live], most - live_share)
    return [Lifetime(start, end if end >= 0 else None) for start, end in sorted(chosen)]


def _known(process: Process, series: int) -> Rows:
    """Times of creation and release, of the live objects and of the deleted ones on record."""
    tables = process.tables
    is_wanted = tables.origins["series"] == series
    objects, deleted = tables.objects, tables.deleted
    is_held = (objects["references"] > 0) | (objects["holders"] > 0)
    return np.concatenate(
        [
            np.column_stack([table["created_ns"][chosen], table["released_ns"][chosen]])
            for table, chosen in (
                (objects, is_held & is_wanted[objects["origin"]]),
                (deleted, is_wanted[deleted["origin"]]),
            )
        ]
    )


def _spread(pairs: Rows, count: int) -> list[list[int]]:
    """Those created nearest to evenly spaced places in the order of creation."""
    order = np.argsort(pairs[:, 0], kind="stable")
    places = np.linspace(0, len(pairs) - 1, min(count, len(pairs))).round().astype(int)
    return list(pairs[order[places]].tolist())
