"""Follows one object through the calls that concern it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clshim.errors import ClshimError
from clshim.model.columns import Array
from clshim.model.model import Model, Progress
from clshim.model.process import Process
from clshim.opencl.types import OBJECT_TYPES
from clshim.query.batches import Batch
from clshim.trace.format.layout import lib

ACTION_NAMES: dict[int, str] = {
    lib.ACTION_CREATE: "create",
    lib.ACTION_RETAIN: "retain",
    lib.ACTION_RELEASE: "release",
    lib.ACTION_USE: "use",
    lib.ACTION_HOLD: "use",
    lib.ACTION_BORROW: "borrow",
    lib.ACTION_ARGUMENT: "argument",
}

_NAME = re.compile(r"(?:p(\d{1,9}) *: *)?([a-z_]+) *# *(\d{1,18})")
_MOST_LISTED = 24


@dataclass(frozen=True)
class ObjectName:
    process: Process
    type: int
    number: int

    def __str__(self) -> str:
        return self.process.object_name(OBJECT_TYPES[self.type], self.number)

    @property
    def was_seen(self) -> bool:
        return 0 < self.number <= self.process.totals.created[self.type]


def find_object(model: Model, text: str, progress: Progress | None = None) -> ObjectName:
    """What a name such as `p2:mem#12` stands for. Only reading shows that the number exists."""
    parts = _NAME.fullmatch(text.strip().lower())
    if not parts or parts[2] not in OBJECT_TYPES:
        raise unknown_object(model, text, progress)
    object_type, number = OBJECT_TYPES.index(parts[2]), int(parts[3])
    processes = [each for each in model.processes if not parts[1] or each.number == int(parts[1])]
    if len(processes) > 1:
        wanted = {each.reader.name: each for each in processes}
        replayed = Model(model.path).replay(progress).processes
        having = [each for each in replayed if ObjectName(each, object_type, number).was_seen]
        processes = [wanted[each.reader.name] for each in having if each.reader.name in wanted]
    names = [ObjectName(process, object_type, number) for process in processes]
    if len(names) > 1:
        raise ClshimError(f"several processes have a {text}: name one of {some(map(str, names))}")
    if not names:
        raise unknown_object(model, text, progress)
    return names[0]


def unknown_object(model: Model, text: str, progress: Progress | None = None) -> ClshimError:
    ranges = []
    processes = Model(model.path).replay(progress).processes
    for process in processes:
        for name, count in zip(OBJECT_TYPES, process.totals.created, strict=True):
            if count:
                last = f" to {process.object_name(name, count)}" if count > 1 else ""
                ranges.append(process.object_name(name, 1) + last)
    is_whole = all(process.is_complete for process in processes) and not model.unreadable
    trace = "the trace" if is_whole else "the trace, which is incomplete,"
    return ClshimError(f"there is no object '{text}': {trace} has {some(ranges)}")


def some(items: Iterable[str]) -> str:
    """The valid choices, for a message of one line."""
    listed = list(items)
    rest = [f"and {len(listed) - _MOST_LISTED:,} more"] if len(listed) > _MOST_LISTED else []
    return ", ".join(listed[:_MOST_LISTED] + rest) or "none"


class HistoryEntries(NamedTuple):
    """A value for each call of a batch that concerns the object."""

    rows: Array
    actions: Array  # keys of ACTION_NAMES
    references: Array  # the reference count after the call
    is_late: Array  # it began after the last reference had gone


class ObjectHistory:
    """Create it before the object's process has been read. A replay follows one object."""

    def __init__(self, name: ObjectName) -> None:
        self.name = name
        name.process.replay.follow(name.type, name.number)

    def entries(self, batch: Batch) -> HistoryEntries:
        rows = np.flatnonzero(batch.details["action"])
        details = batch.details[rows]
        return HistoryEntries(rows, details["action"], details["references"], details["is_late"])

    @property
    def references(self) -> int | None:
        """Its reference count so far: 0 while only other objects hold it, and None once deleted."""
        objects = self.name.process.replay.table("objects")
        is_ours = (objects["number"] == self.name.number) & (objects["type"] == self.name.type)
        counts = objects["references"][is_ours & (objects["state"] == lib.STATE_ALIVE)]
        return int(counts[0]) if len(counts) else None
