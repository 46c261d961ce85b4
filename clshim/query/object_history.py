"""Follows one object through the calls that concern it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clshim.errors import ClshimError
from clshim.model.model import Model, Progress
from clshim.model.process import Process
from clshim.opencl.functions import Trait
from clshim.opencl.types import OBJECT_TYPES
from clshim.query.batches import KERNEL_CREATED, TYPE_MASK, Batch
from clshim.trace.format.layout import Rows, lib

AS_ARGUMENT = 1  # beside enum action: a launch of a kernel that has the object as an argument

STEP = np.dtype(
    [
        ("row", np.int64),  # in its batch
        ("action", np.uint8),
        ("references", np.int64),  # after it
        ("is_late", np.bool_),  # it began after the last reference had gone
    ]
)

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
        return 0 < self.number <= self.process.tables.totals["created"][self.type]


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
        for name, count in zip(OBJECT_TYPES, process.tables.totals["created"], strict=True):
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


class Life:
    """Give `steps` every batch of the object's process, in order."""

    def __init__(self, name: ObjectName) -> None:
        self.name = name
        self.references = 0
        self._changed_ns = 0  # when the count last changed
        self._slots: dict[int, Rows] = {}  # by argument index: the kernels that have it there

    @property
    def is_kept_alive(self) -> bool:
        objects = self.name.process.replay.table("objects")
        is_ours = (objects["number"] == self.name.number) & (objects["type"] == self.name.type)
        return bool((objects["state"][is_ours] == lib.STATE_ALIVE).any())

    def steps(self, batch: Batch) -> Rows:
        """A STEP for each call that concerns the object."""
        is_ours = (batch.objects == self.name.number) & (batch.roles >= lib.ACTION_USE)
        ours = np.flatnonzero(is_ours & (batch.roles & TYPE_MASK == self.name.type))
        if not len(ours) and not self._slots:
            return np.empty(0, STEP)
        actions = np.zeros(len(batch), np.uint8)
        np.maximum.at(actions, batch.owners[ours], batch.roles[ours] & lib.ACTION_MASK)
        references = np.zeros(len(batch), np.int64)
        references[batch.owners[ours]] = batch.operands["references"][ours]
        actions[self._launches(batch, actions > 0)] = AS_ARGUMENT

        rows = np.flatnonzero(actions)
        steps = np.empty(len(rows), STEP)
        steps["row"], steps["action"] = rows, actions[rows]
        self._count(steps, references[rows], batch.calls["start_ns"][rows])
        return steps

    def _count(self, steps: Rows, references: Rows, starts: Rows) -> None:
        counts = _carried(self.references, references, steps["action"] != AS_ARGUMENT)
        changes = _carried(self._changed_ns, starts, counts[1:] != counts[:-1])
        steps["references"] = counts[1:]
        # Another thread may release an object while a call that names it is still returning.
        began_later = (starts >= changes[:-1]) | (steps["action"] == lib.ACTION_RELEASE)
        steps["is_late"] = (counts[:-1] == 0) & (steps["action"] != lib.ACTION_CREATE) & began_later
        self.references, self._changed_ns = int(counts[-1]), int(changes[-1])

    def _launches(self, batch: Batch, names_object: Rows) -> Rows:
        """Which calls launch a kernel that has the object among its arguments."""
        sets = batch.having(Trait.SETS_ARGUMENT) & batch.succeeded
        indexes = batch.per_call(lib.ROLE_INDEX)
        launches = np.flatnonzero(batch.having(Trait.LAUNCHES))
        found = np.zeros(len(batch), bool)
        for index in {*self._slots, *np.unique(indexes[sets & names_object]).tolist()}:
            rows = np.flatnonzero(sets & (indexes == index))
            before = self._slots.pop(index, batch.kernels[:0])
            slot = _Slot(batch, before, rows, names_object[rows])
            found[launches] |= slot.holds(batch.kernels[launches], launches)
            if len(kernels := np.setdiff1d(slot.holders(), batch.gone(lib.TYPE_KERNEL))):
                self._slots[index] = kernels
        return found


def _carried(first: int, values: Rows, is_known: Rows) -> Rows:
    """`first`, and then for each row the latest value that is known."""
    latest = np.maximum.accumulate(np.where(is_known, np.arange(1, len(values) + 1), 0))
    return np.insert(values, 0, first).take(np.insert(latest, 0, 0))


class _Slot:
    """Whether one argument index holds the object, for any kernel at any row of a batch."""

    def __init__(self, batch: Batch, before: Rows, rows: Rows, sets_object: Rows) -> None:
        self._stride = len(batch) + 1
        clones = np.flatnonzero(batch.having(Trait.CLONES) & batch.succeeded)
        clone_keys = self._key(batch.per_call(KERNEL_CREATED, "object")[clones], clones)
        set_keys = self._key(batch.kernels[rows], rows)
        keys = np.concatenate([np.array([-1]), clone_keys, self._key(before, -1), set_keys])
        unset = np.zeros(1 + len(clones), bool)
        states = np.concatenate([unset, np.ones(len(before), bool), sets_object])
        order = np.argsort(keys)
        self._keys: Rows = keys[order]
        self._states: Rows = states[order]

        copies = np.searchsorted(self._keys, clone_keys)
        while (self._states[copies] < (copied := self.holds(batch.kernels[clones], clones))).any():
            self._states[copies] |= copied  # once for each generation of clones

    def holds(self, kernels: Rows, rows: Rows | int) -> Rows:
        latest = np.searchsorted(self._keys, self._key(kernels, rows), side="right") - 1
        is_same = (self._keys[latest] // self._stride == kernels.astype(np.int64)) & (kernels > 0)
        holds: Rows = is_same & self._states[latest]
        return holds

    def holders(self) -> Rows:
        """The kernels that hold it after the batch."""
        kernels = np.unique(self._keys[self._states] // self._stride).astype(np.uint64)
        return kernels[self.holds(kernels, self._stride - 2)]

    def _key(self, kernels: Rows, rows: Rows | int) -> Rows:
        return kernels.astype(np.int64) * self._stride + rows + 1
