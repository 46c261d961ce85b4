"""A sample of the lifetimes of one site's objects."""

from dataclasses import dataclass

import numpy as np

from clshim.model.columns import Array
from clshim.model.process import Process


@dataclass(frozen=True)
class Lifetime:
    created_ns: int
    released_ns: int | None


def sample_lifetimes(series: list[tuple[Process, int]], most: int) -> list[Lifetime]:
    """Oldest first, spread over the run. Neither live nor released ones get crowded out."""
    parts, created, live = [], 0, 0
    for process, row in series:
        parts.append(_known(process, row) + np.array([0, 0, created]))
        created += int(process.series.created[row])
        live += int(process.series.count[row])
    known, least = np.concatenate(parts), most // 4
    live_share = max(round(most * live / max(created, 1)), min(live, least))
    live_share = min(live_share, most - min(created - live, least))
    is_live = known[:, 1] < 0
    chosen = _spread(known[is_live], live_share) + _spread(known[~is_live], most - live_share)
    return [Lifetime(start, end if end >= 0 else None) for start, end in sorted(chosen)]


def _known(process: Process, series: int) -> Array:
    """Creation time, release time and ordinal of the live objects, and the deleted on record."""
    is_wanted = process.origins.series == series
    objects, deleted = process.objects, process.deleted
    is_held = (objects.references > 0) | (objects.holders > 0)
    return np.concatenate(
        [
            np.column_stack(
                [table.created_ns[chosen], table.released_ns[chosen], table.ordinal[chosen]]
            )
            for table, chosen in (
                (objects, is_held & is_wanted[objects.origin]),
                (deleted, is_wanted[deleted.origin]),
            )
        ]
    )


def _spread(known: Array, count: int) -> list[list[int]]:
    """Those nearest to evenly spaced places in their site's order of creation."""
    if len(known) > count:
        known = known[np.argsort(known[:, 2], kind="stable")]
        places = np.linspace(known[0, 2], known[-1, 2], count)
        known = known[np.unique(np.searchsorted(known[:, 2], places))]
    return list(known[:, :2].tolist())
