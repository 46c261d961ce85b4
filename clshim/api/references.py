"""Follows references between Python objects."""

import gc
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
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


def held_only_by(roots: list[object]) -> dict[int, object]:
    """The objects that would be freed if the roots were emptied, by id."""
    graph, root_ids = reachable(roots), set(map(id, roots))
    inner = Counter(id(held) for holder in graph.values() for held in _held_by(holder))
    ours = 2  # `graph`, and getrefcount's argument
    shared = [key for key in graph if sys.getrefcount(graph[key]) - ours > inner[key]]
    kept = reachable((graph[key] for key in shared), root_ids)
    return {key: each for key, each in graph.items() if key not in kept}


def instances(kinds: Collection[type]) -> list[Any]:
    """The objects of these classes that the collector tracks.

    Not through gc.get_objects(), which breaks a thread that is in the middle of filling a tuple.
    """
    return [each for each in gc.get_referrers(*kinds) if type(each) in kinds] if kinds else []


def with_subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield from with_subclasses(subclass)


def package_of(kind: type) -> str:
    return str(getattr(kind, "__module__", "")).partition(".")[0]


def _held_by(holder: object) -> list[object]:
    kind = type(holder)  # isinstance would wake a lazy proxy
    if issubclass(kind, _HUBS) or package_of(kind) in _HUB_PACKAGES:
        return []
    if type(holder) is FunctionType:
        return [holder.__closure__, holder.__defaults__, holder.__kwdefaults__, vars(holder)]
    if type(holder) is np.ndarray and holder.dtype == object:
        return list(holder.flat)  # NumPy does not show these to the collector
    return gc.get_referents(holder)
