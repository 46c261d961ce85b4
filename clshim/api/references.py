"""Follows references between Python objects."""

import gc
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, compress, filterfalse, repeat, starmap, tee
from operator import is_not
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

# Through these, anything leads to everything.
_HUBS = (ModuleType, type, FrameType)
_HUB_PACKAGES = ("_pytest", "pluggy", "logging")


def reachable(roots: Iterable[object], avoided: Collection[int] = ()) -> dict[int, object]:
    """The roots and all that they hold, by id."""
    found: dict[int, object] = {}
    waiting = list(roots)
    while waiting:
        each = waiting.pop()
        if id(each) not in found and id(each) not in avoided:
            found[id(each)] = each
            waiting += _held_by(each)
    return found


def held_only_by(roots: list[object]) -> set[int]:
    """The ids of the objects that would be freed if the roots were emptied."""
    graph, root_ids = reachable(roots), set(map(id, roots))
    inner = Counter(id(held) for holder in graph.values() for held in _held_by(holder))
    ours = 2  # `graph`, and getrefcount's argument
    shared = [key for key in graph if sys.getrefcount(graph[key]) - ours > inner[key]]
    return graph.keys() - reachable((graph[key] for key in shared), root_ids).keys()


def instances(kinds: Collection[type]) -> Iterator[Any]:
    """Every object of exactly these types, some more than once."""
    holders = collectable_objects()
    yield from (each for each in holders if type(each) in kinds)
    while holders:  # on to tuples, and to what can be in no cycle, such as a dict of events
        held = gc.get_referents(*holders)
        unlisted = list(filterfalse(gc.is_tracked, held))
        yield from (each for each in unlisted if type(each) in kinds)
        holders = [each for each in held if type(each) is tuple]
        holders += [each for each in unlisted if type(each) is dict]


def collectable_objects() -> list[Any]:
    """All but tuples: a thread that is still filling one fails if anybody else holds it.

    No Python code runs between the listing and the sifting, so no other thread does either.
    """
    objects, same = tee(chain.from_iterable(starmap(gc.get_objects, [()])))
    return list(compress(objects, map(is_not, map(type, same), repeat(tuple))))


def package_of(definition: object) -> str:
    return str(getattr(definition, "__module__", "")).partition(".")[0]


def _held_by(holder: object) -> list[object]:
    kind = type(holder)  # isinstance would wake a lazy proxy
    if issubclass(kind, _HUBS) or package_of(kind) in _HUB_PACKAGES:
        return []
    if type(holder) is FunctionType:
        return [holder.__closure__, holder.__defaults__, holder.__kwdefaults__, vars(holder)]
    if type(holder) is np.ndarray and holder.dtype == object:
        return list(holder.flat)  # NumPy does not show these to the collector
    return gc.get_referents(holder)
