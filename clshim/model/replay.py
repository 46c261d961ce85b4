"""The replay's inner loop (csrc/replay), seen from Python."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from clshim.trace.format.calls import Chunk
from clshim.trace.format.layout import Row, Rows, dtype_of, ffi, lib, pointer_to
from clshim.trace.format.notes import Device

T = TypeVar("T")


@dataclass(frozen=True)
class Tables:
    """The structs of csrc/replay/replay.h. The arrays are valid until more calls are replayed."""

    totals: Row
    objects: Rows
    links: Rows
    deleted: Rows
    series: Rows
    origins: Rows
    samples: Rows
    points: Rows
    iterations: Rows
    stacks: Rows
    functions: Rows
    incidents: Rows
    placements: Rows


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
    "placements": "placement",
}


class Replay:
    def __init__(self, logs_every_object: bool = False) -> None:
        self._state = ffi.gc(_checked(lib.replay_create(logs_every_object)), lib.replay_destroy)

    def define_stacks(self, stacks: list[int], sites: list[int]) -> None:
        _checked(lib.replay_define_stacks(self._state, stacks, sites, len(stacks)))

    def define_devices(self, note_id: int, devices: tuple[Device, ...]) -> None:
        limits = [device.max_allocation for device in devices]
        _checked(lib.replay_define_devices(self._state, note_id, min(limits), max(limits)))

    def feed(self, chunk: Chunk) -> None:
        """Replay the calls, and fill in their operands' objects and reference counts."""
        calls, operands = pointer_to(chunk.calls), pointer_to(chunk.operands)
        _checked(lib.replay_feed(self._state, calls, len(chunk.calls), operands))

    def describe_calls(self) -> None:
        lib.replay_describe_calls(self._state)

    def follow(self, object_type: int, number: int) -> None:
        """Have the calls' details say what each does to this object."""
        lib.replay_follow(self._state, object_type, number)

    def call_details(self) -> Rows:
        """A row for each call of the latest `feed`, after `describe_calls`."""
        return self._view(lib.TABLE_CALL_DETAILS, "call_detail").copy()

    def disown(self, rows: Rows) -> None:
        """Treat these objects as never created. No call may follow."""
        lib.replay_disown(self._state, rows.tolist(), len(rows))

    def tables(self) -> Tables:
        totals = ffi.buffer(_checked(lib.replay_settle(self._state)))[:]
        arrays = {name: self.table(name) for name in _STRUCTS}
        return Tables(np.frombuffer(totals, dtype_of("totals"))[0], **arrays)

    def table(self, name: str) -> Rows:
        return self._view(getattr(lib, f"TABLE_{name.upper()}"), _STRUCTS[name])

    def _view(self, table: int, struct: str) -> Rows:
        dtype, rows = dtype_of(struct), ffi.new("size_t *")
        first = lib.replay_table(self._state, table, rows)
        if not rows[0]:
            return np.empty(0, dtype)
        state: Any = self._state
        owned = ffi.gc(first, lambda _: state)  # so that the array keeps the replay alive
        return np.frombuffer(ffi.buffer(owned, rows[0] * dtype.itemsize), dtype)


def _checked(result: T) -> T:
    if not result:
        raise MemoryError
    return result
