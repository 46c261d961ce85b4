"""Tells which of the objects that a block left have an owner that is meant to outlive it."""

import ctypes
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import FunctionType
from typing import TypeGuard

import numpy as np

from clshim.api.references import (
    collectable_objects,
    held_only_by,
    instances,
    package_of,
    reachable,
)
from clshim.model.excerpt import Excerpt
from clshim.trace.layout import Rows, lib

# The classes of pyopencl._cl that hold a reference, and the attribute that gives its handle.
_HANDLE_ATTRIBUTES = {
    "Context": "int_ptr",
    "CommandQueue": "int_ptr",
    "MemoryObjectHolder": "int_ptr",
    "_Program": "int_ptr",
    "Kernel": "int_ptr",
    "Sampler": "int_ptr",
    "Event": "int_ptr",
    "Device": "int_ptr",
    "SVMPointer": "svm_ptr",
}
_CACHE_ATTRIBUTE = re.compile(r".*(memoize|cache).*|events")  # the last is an Array's

Wrappers = dict[int, set[int]]  # the ids of PyOpenCL's objects for each handle


def owned(excerpt: Excerpt, rows: Rows, owners: Sequence[object]) -> Rows:
    """Which of these objects PyOpenCL keeps for its own ends, or one of `owners` holds."""
    handles = excerpt.tables.objects["handle"][rows]
    wrappers = _wrappers()
    cached = held_only_by(_caches()) if wrappers else set()
    result = _among(handles, [handle for handle, ids in wrappers.items() if ids <= cached])
    result |= ~_among(handles, list(wrappers)) & _could_be_pooled(excerpt, rows)
    if owners and not result.all():
        result |= _among(handles, _handles_within(owners, wrappers))
    return result


def _among(handles: Rows, others: list[int]) -> Rows:
    return np.isin(handles, np.array(others, np.uint64))


def _with_subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield from _with_subclasses(subclass)


def _wrappers() -> Wrappers:
    binding = sys.modules.get("pyopencl._cl")
    attributes = {
        kind: attribute
        for name, attribute in _HANDLE_ATTRIBUTES.items()
        if hasattr(binding, name)
        for kind in _with_subclasses(getattr(binding, name))
    }
    wrappers = defaultdict(set)
    with warnings.catch_warnings(action="ignore"):  # a queue objects once it has been closed
        for wrapper in instances(attributes):
            with suppress(Exception):  # and so does a wrapper that is only half made
                wrappers[int(getattr(wrapper, attributes[type(wrapper)]))].add(id(wrapper))
    return wrappers


def _caches() -> list[object]:
    """PyOpenCL's table of caches, and those on its objects and functions."""
    caches = list(getattr(sys.modules.get("pyopencl.tools"), "_first_arg_dependent_caches", []))
    classes = [kind for kind in set(_with_subclasses(object)) if package_of(kind) == "pyopencl"]
    kinds = {each for kind in classes for each in _with_subclasses(kind)}
    for holder in collectable_objects():
        is_function = type(holder) is FunctionType and package_of(holder) == "pyopencl"
        if is_function or type(holder) in kinds:
            attributes = list(getattr(holder, "__dict__", {}).items())
            caches += [value for name, value in attributes if _is_cache(name, value)]
    return caches


def _is_cache(name: str, value: object) -> bool:
    return type(value) in (dict, list) and bool(_CACHE_ATTRIBUTE.fullmatch(name))


def _could_be_pooled(excerpt: Excerpt, rows: Rows) -> Rows:
    """A pool's spare blocks are the memory that PyOpenCL made, and that nobody has retained."""
    objects, links = excerpt.tables.objects, excerpt.tables.links
    stacks = objects["created_stack"][rows]
    from_pyopencl = [
        stack
        for stack in np.unique(stacks).tolist()
        if any("/pyopencl/_cl." in (frame.module or "") for frame in excerpt.frames(stack))
    ]
    is_memory = np.isin(objects["type"][rows], [lib.TYPE_MEM, lib.TYPE_SVM])
    was_retained = np.isin(rows, links["owner"][links["kind"] == lib.LINK_RETAINED])
    return np.asarray(is_memory & ~was_retained & np.isin(stacks, from_pyopencl))


def _handles_within(owners: Sequence[object], wrappers: Wrappers) -> list[int]:
    held = reachable(owners)
    handles = [handle for handle, ids in wrappers.items() if not held.keys().isdisjoint(ids)]
    # Other bindings keep a handle as a plain number or pointer.
    pointers = [each.value for each in held.values() if _is_pointer(each)]
    numbers = [each for each in (*held.values(), *pointers) if type(each) is int]
    return handles + [each for each in numbers if 0 < each < 1 << 64 and each not in wrappers]


def _is_pointer(value: object) -> TypeGuard[ctypes.c_void_p]:
    return issubclass(type(value), ctypes.c_void_p)
