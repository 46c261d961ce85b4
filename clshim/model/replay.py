"""The replay's inner loop (csrc/replay), seen from Python."""

import weakref
from typing import Any, TypeVar

import numpy as np

from clshim.model.tables import Totals
from clshim.trace.format.calls import Chunk
from clshim.trace.format.layout import Rows, dtype_of, ffi, lib, pointer_to
from clshim.trace.format.notes import Device

T = TypeVar("T")

# The struct of each of `enum table`.
_STRUCTS = {
    "objects": "object",
    "links": "link",
    "deleted": "object",
    "series": "series",
    "origins": "origin",
    "samples": "sample",
    "points": "point",
    "iterations": "iteration",
    "stacks": "stack_tally",
    "functions": "function_tally",
    "incidents": "incident",
    "involved": "involved",
    "placements": "placement",
    "call_details": "call_detail",
    "device_tallies": "device_tally",
    "kernel_samples": "kernel_sample",
    "device_spans": "device_span",
    "commands": "command",
    "queues": "command_queue",
    "dependencies": "dependency",
    "uses": "memory_use",
    "failed_commands": "command",
    "failed_uses": "memory_use",
    "storage": "storage",
    "spans": "span",
    "savings": "saving",
    "shortages": "shortage",
    "holders": "holder",
}


class Replay:
    def __init__(self, logs_every_object: bool = False) -> None:
        self._state = ffi.gc(_checked(lib.replay_create(logs_every_object)), lib.replay_destroy)
        self._totals: Totals | None = None
        self._views: dict[str, Rows] = {}

    def define_stacks(self, stacks: list[int], sites: list[int]) -> None:
        _checked(lib.replay_define_stacks(self._to_change(), stacks, sites, len(stacks)))

    def define_devices(self, note_id: int, devices: tuple[Device, ...]) -> None:
        limits = [device.max_allocation for device in devices]
        _checked(lib.replay_define_devices(self._state, note_id, min(limits), max(limits)))

    def feed(self, chunk: Chunk) -> None:
        """Replay the calls, and fill in their operands' objects and reference counts."""
        calls, operands = pointer_to(chunk.calls), pointer_to(chunk.operands)
        _checked(lib.replay_feed(self._to_change(), calls, len(chunk.calls), operands))

    def add_times(self, times: bytes) -> None:
        """Rows of `struct command_times` that no call carried."""
        rows = np.frombuffer(times, dtype_of("command_times"))
        _checked(lib.replay_add_times(self._to_change(), pointer_to(rows), len(rows)))

    def describe_calls(self) -> None:
        lib.replay_describe_calls(self._state)

    def follow(self, object_type: int, number: int) -> None:
        """Have the calls' details say what each does to this object."""
        lib.replay_follow(self._state, object_type, number)

    def call_details(self) -> Rows:
        """A row for each call of the latest `feed`, after `describe_calls`."""
        return self.table("call_details").copy()

    def disown(self, rows: Rows) -> None:
        """Treat these objects as never created. No call may follow."""
        lib.replay_disown(self._to_change(), rows.tolist(), len(rows))

    @property
    def state(self) -> Any:
        """The C struct, for saving it."""
        return self._state

    def renewed_state(self) -> Any:
        """Forget all calls, but go on describing calls and following an object."""
        old = self._to_change()
        self._state = ffi.gc(_checked(lib.replay_create(old.logs_every_object)), lib.replay_destroy)
        self._state.describes_calls, self._state.followed = old.describes_calls, old.followed
        return self._state

    def settle(self) -> Totals:
        """Bring the tables up to date for reading, which ends the timelines' open sample."""
        if self._totals is None:
            totals = ffi.buffer(_checked(lib.replay_settle(self._to_change())))[:]
            self._totals = Totals(np.frombuffer(totals, dtype_of("totals"))[0])
        return self._totals

    def table(self, name: str) -> Rows:
        """A read-only view, which keeps its values whatever is replayed later."""
        if name not in self._views:
            dtype, rows, state = dtype_of(_STRUCTS[name]), ffi.new("size_t *"), self._state
            first = lib.replay_table(state, _number(name), rows)
            if not rows[0]:
                return np.empty(0, dtype)
            owned = ffi.gc(first, lambda _: state)  # so that the array keeps the replay alive
            memory = memoryview(ffi.buffer(owned, rows[0] * dtype.itemsize)).toreadonly()
            self._views[name] = np.frombuffer(memory, dtype)
        return self._views[name]

    def _to_change(self) -> Any:
        """The state, for a call that may move or change rows. A view that is still in use takes
        over its memory, and the replay goes on with a copy."""
        views = {name: weakref.ref(view) for name, view in self._views.items()}
        self._totals, self._views = None, {}
        for name, reference in views.items():
            if (view := reference()) is not None:
                rows = _checked(lib.replay_detach(self._state, _number(name)))
                weakref.finalize(view, lib.replay_free_rows, rows).atexit = False
        return self._state


def struct_of(vector: str) -> str | None:
    """One that only C reads holds the struct of its name, or else row numbers."""
    names = [_STRUCTS.get(vector), vector, vector.removesuffix("s")]
    return next((name for name in names if name in ffi.list_types()[1]), None)


def _number(table: str) -> int:
    return int(getattr(lib, f"TABLE_{table.upper()}"))


def _checked(result: T) -> T:
    if not result:
        raise MemoryError
    return result
