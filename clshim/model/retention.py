"""The objects that a program holds, and what each keeps alive."""

from dataclasses import dataclass

import numpy as np

from clshim.model.replay import Tables
from clshim.trace.format.layout import Rows, lib

_MOST_DEPTH = 16  # real chains are short: image, sub-buffer, buffer, context, device


@dataclass(frozen=True)
class Holdings:
    live: Rows  # rows of tables.objects, oldest first
    bytes: Rows  # for each: its own storage, and released storage of which it is the first keeper
    keepers: Rows  # pairs of a live object's row...
    kept: Rows  # ...and that of a released object that it keeps alive, directly or not


def holdings(tables: Tables) -> Holdings:
    objects = tables.objects
    live = np.flatnonzero(objects["references"]).astype(np.uint32)
    live = live[np.argsort(objects["created_call"][live], kind="stable")]
    keepers, kept = _kept_alive(tables, live)

    storage = own_bytes(objects)
    charged = storage.copy()
    with_storage = np.flatnonzero(storage[kept])
    released, first = np.unique(kept[with_storage], return_index=True)
    np.add.at(charged, keepers[with_storage[first]], storage[released])
    return Holdings(live, charged[live], keepers, kept)


def own_bytes(objects: Rows) -> Rows:
    """An alias has no storage of its own."""
    return np.where(objects["flags"] & lib.OBJECT_ALIAS, 0, objects["size"].astype(np.int64))


def _kept_alive(tables: Tables, live: Rows) -> tuple[Rows, Rows]:
    objects = tables.objects
    further = tables.links[tables.links["kind"] == lib.LINK_HOLDS]
    further = further[np.argsort(further["owner"])]
    keepers, kept = [live[:0]], [live[:0]]
    roots, frontier = live, live
    for _ in range(_MOST_DEPTH):
        if not len(frontier):
            break
        roots, frontier = _held_by(objects, further, roots, frontier)
        released = (frontier != 0) & (objects["references"][frontier] == 0)
        roots, frontier = roots[released], frontier[released]
        keepers.append(roots)
        kept.append(frontier)
    return np.concatenate(keepers), np.concatenate(kept)


def _held_by(objects: Rows, further: Rows, roots: Rows, holders: Rows) -> tuple[Rows, Rows]:
    """One step along each holder's parent and further links, with the root of each."""
    parents = objects["parent"][holders]
    if not len(further):
        return roots, parents
    first = np.searchsorted(further["owner"], holders)
    counts = np.searchsorted(further["owner"], holders, side="right") - first
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    others = further["target"][np.repeat(first, counts) + within]
    return np.concatenate([roots, np.repeat(roots, counts)]), np.concatenate([parents, others])
