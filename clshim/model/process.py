"""One traced process: its replayed calls, and how it ended."""

import enum
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from clshim.model import tables
from clshim.model.call_sites import Sites
from clshim.model.columns import Table
from clshim.model.regrouping import regroup
from clshim.model.replay import Replay
from clshim.model.saved_state import Tables, restore, saved, up_to_date
from clshim.opencl.functions import function_name
from clshim.opencl.types import OBJECT_TYPES
from clshim.trace.format.calls import CHUNK_CALLS, CallReader, Chunk
from clshim.trace.format.check_notes import Fault
from clshim.trace.format.checkpoint import Checkpoint
from clshim.trace.format.format2 import FoldedAwayError, Format2Reader
from clshim.trace.format.header import CALLS_SUFFIX, Header
from clshim.trace.format.heap_notes import HostFault
from clshim.trace.format.layout import Row, Rows, lib
from clshim.trace.format.memory import MEMORY_SUFFIX, read_memory
from clshim.trace.format.notes import Device, Notes
from clshim.trace.format.packets import ENDLESS
from clshim.trace.format.read_ahead import read_ahead
from clshim.trace.format.shortcuts import read_shortcut
from clshim.trace.gaps import Gap
from clshim.trace.parts import Part
from clshim.trace.symbols.frames import Frame
from clshim.trace.symbols.stacks import Stacks

_MOST_UNFINISHED = 1 << 16
_LONG_BYTES = 1 << 20  # of calls to read, from which shortcuts and a second thread can pay
T = TypeVar("T", bound=Table[Any])


class Ending(enum.Enum):
    RUNNING = "running"
    EXITED = "exited"
    REPLACED = "replaced"  # by another program, through exec
    SIGNALLED = "signalled"
    DETACHED = "detached"  # it ran on when `clshim attach` ended
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Call:
    function: str
    stack: int
    tid: int
    start_ns: int
    values: dict[int, int]  # by enum value_role
    objects: tuple[tuple[str, int], ...]  # type and number
    handles: tuple[tuple[int, int], ...] = ()  # Kind and handle, even before it is replayed

    @property
    def is_blocking(self) -> bool:
        return bool(self.values.get(lib.ROLE_BLOCKING))

    @property
    def work_items(self) -> int:
        return self.values.get(lib.ROLE_WORK_ITEMS, 0)


class _Replayed(Generic[T]):
    """One of the replay's tables, as of the calls read so far."""

    def __init__(self, view: type[T], name: str) -> None:
        self._view, self._name = view, name

    def __get__(self, process: "Process", _: object) -> T:
        process.replay.settle()
        return self._view(process.replay.table(self._name))


class Process:
    """Empty at first. `read` replays what is new in its file."""

    objects = _Replayed(tables.Objects, "objects")
    deleted = _Replayed(tables.Objects, "deleted")
    links = _Replayed(tables.Links, "links")
    series = _Replayed(tables.SeriesTable, "series")
    origins = _Replayed(tables.Origins, "origins")
    placements = _Replayed(tables.Placements, "placements")
    samples = _Replayed(tables.Samples, "samples")
    points = _Replayed(tables.Points, "points")
    iterations = _Replayed(tables.Iterations, "iterations")
    stack_tallies = _Replayed(tables.StackTallies, "stacks")
    function_tallies = _Replayed(tables.FunctionTallies, "functions")
    device_tallies = _Replayed(tables.DeviceTallies, "device_tallies")
    kernel_samples = _Replayed(tables.KernelSamples, "kernel_samples")
    incidents = _Replayed(tables.Incidents, "incidents")
    involved = _Replayed(tables.InvolvedTable, "involved")

    def __init__(self, reader: CallReader, part: Part, sites: Sites) -> None:
        self.reader = reader
        self.part = part
        self.sites = sites
        self.stacks = Stacks(reader.notes, part.symbols)
        self.number = 1  # in the order of starting
        self.prefix = ""  # of its objects' names, such as "p2:"
        self.problems: list[Gap] = []  # why its record is not whole
        # Only a stretch of its calls is replayed, and judged as a whole run.
        self.is_excerpt = part.is_attached
        self.ended_earlier = False  # than that stretch, so how it ended does not matter
        self.in_flight: list[Call] = []
        self.first_call: Call | None = None
        self.last_call: Call | None = None
        self.slots: Chunk | None = None  # the calls in flight, as the reader gave them
        self._unfinished_releases: list[Call] = []
        self._has_read_ending = False
        self.results_only = False  # nobody looks at its calls, so `read` need not give them all
        self.folded_calls = self.folded_ns = 0  # a checkpoint stood in for the calls until then
        self.restart()

    def restart(self, logs_every_object: bool = False) -> None:
        """Forget the calls so far, and replay only those that are still to be read."""
        self.replay = Replay(logs_every_object)
        self._stacks_defined = self._devices_defined = 0

    def read(self, calls_per_chunk: int = CHUNK_CALLS) -> Iterator[Chunk]:
        """Replay the new calls, giving each chunk with its operands' objects filled in."""
        if self._has_read_ending:
            return
        if self._is_worth_hurrying():
            self.take_shortcut(self._first_needed_ticks())
        while True:
            try:
                yield from self._read_new_calls(calls_per_chunk)
                return
            except FoldedAwayError as folded:
                self.resume(folded.checkpoint)

    def _read_new_calls(self, calls_per_chunk: int) -> Iterator[Chunk]:
        for chunk in self._hurried(self.reader.chunks(calls_per_chunk)):
            self.take(chunk)
            yield chunk
        self._read_ending()

    def _is_worth_hurrying(self) -> bool:
        if not self.results_only or not isinstance(self.reader, Format2Reader):
            return False
        done, total = self.reader.progress()
        return total - done > _LONG_BYTES

    def _hurried(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        return read_ahead(chunks) if self._is_worth_hurrying() else chunks

    def _first_needed_ticks(self) -> int:
        """No shortcut may lead past this time."""
        return ENDLESS

    def take_shortcut(self, until: int = ENDLESS) -> None:
        """Go on from the latest up to that time, unless a replay would give other results."""
        assert isinstance(self.reader, Format2Reader)
        for shortcut in reversed([each for each in self.reader.shortcuts() if each.ticks <= until]):
            if checkpoint := read_shortcut(self.reader.storage, shortcut, self.header):
                tables, is_exact = self._tables_of(checkpoint)
                if is_exact:
                    self._go_on_from(checkpoint, tables)
                return

    def take(self, chunk: Chunk) -> None:
        """Replay calls that its reader gave."""
        self._replay(chunk)
        if not self.header.running and len(self._unfinished_releases) < _MOST_UNFINISHED:
            self._unfinished_releases += _unfinished(chunk)
        if len(chunk.calls):
            self.first_call = self.first_call or _call(chunk.calls[0], chunk)
            self.last_call = _call(chunk.calls[-1], chunk)

    def checkpoint(self) -> Checkpoint:
        """All that it knows from the calls so far."""
        assert isinstance(self.reader, Format2Reader)
        calls = filter(None, [self.first_call, self.last_call, *self._unfinished_releases])
        facts = {"calls_noted": list(map(asdict, calls)), "devices": self._devices_defined}
        return Checkpoint(self.reader.facts() | facts, saved(self.replay))

    def resume(self, checkpoint: Checkpoint) -> None:
        """Go on from there, whatever has been read so far."""
        self._go_on_from(checkpoint, self._tables_of(checkpoint)[0])

    def _tables_of(self, checkpoint: Checkpoint) -> tuple[Tables, bool]:
        """For our call sites, and whether those group the stacks as the checkpoint's did."""
        assert isinstance(self.reader, Format2Reader)
        self.reader.read_notes_ahead()  # all that the checkpoint refers to
        tables = up_to_date(checkpoint, self.reader.start_ns)
        self.stacks.symbolize_new_addresses()
        stacks = range(1, len(tables["stacks"]))
        sites = [0, *(self.sites.id_of(self.stacks.site(stack)) for stack in stacks)]
        return tables, regroup(tables, sites)

    def _go_on_from(self, checkpoint: Checkpoint, tables: Tables) -> None:
        assert isinstance(self.reader, Format2Reader)
        self.reader.resume(checkpoint)
        restore(self.replay, tables)
        self._stacks_defined, self._devices_defined = 0, checkpoint.facts["devices"]
        shift_ns = self.reader.start_ns - checkpoint.facts["start_ns"]
        if calls := [_saved_call(call, shift_ns) for call in checkpoint.facts["calls_noted"]]:
            self.first_call, self.last_call, *self._unfinished_releases = calls
        self.folded_calls, self.folded_ns = (
            self.reader.calls_read,
            self.reader.to_ns(self.reader.folded.ticks),
        )

    def _read_ending(self) -> None:
        slots = self.slots = self.reader.in_flight()
        if not self.header.running:  # or else the slots may be ahead of what was read
            self._replay(slots)
            self.replay.add_times(b"".join(self.notes.command_times))
            self._has_read_ending = True
        in_flight = self._unfinished_releases + _unfinished(slots)
        self.in_flight = sorted(in_flight, key=lambda call: call.start_ns)
        self.first_call = self.first_call or next(iter(self.in_flight), None)
        self.problems = self.reader.problems() + self.part.attach_gaps
        self.__dict__.pop("_host_memory", None)  # there may be more samples

    def _replay(self, chunk: Chunk) -> None:
        self.stacks.symbolize_new_addresses()
        stacks = self._new_stacks(chunk)
        self.replay.define_stacks(stacks, [self.sites.id_of(self.stacks.site(s)) for s in stacks])
        for note_id, devices in list(self.notes.devices.items())[self._devices_defined :]:
            self.replay.define_devices(note_id, devices)
        self._devices_defined = len(self.notes.devices)
        self.replay.feed(chunk)

    def _new_stacks(self, chunk: Chunk) -> list[int]:
        stacks = self.notes.stack_ids[self._stacks_defined :]
        self._stacks_defined += len(stacks)
        return stacks

    @property
    def totals(self) -> tables.Totals:
        return self.replay.settle()

    @property
    def header(self) -> Header:
        return self.reader.header

    @property
    def notes(self) -> Notes:
        return self.reader.notes

    @property
    def kernel_faults(self) -> list[Fault]:
        """What --check saw its kernels do."""
        return list(self.notes.check.faults.values())

    @property
    def host_faults(self) -> list[HostFault]:
        """What --check saw it do to host memory that a command needed."""
        return list(self.notes.heap.host_faults.values())

    @property
    def rank(self) -> int | None:
        return self.part.run.rank if self.part.run else None

    @property
    def devices(self) -> list[Device]:
        return list(dict.fromkeys(d for each in self.notes.devices.values() for d in each))

    @property
    def ending(self) -> Ending:
        if self.header.running:
            return Ending.RUNNING
        if self._was_detached:
            return Ending.DETACHED
        if self.header.ending == lib.ENDING_EXEC:
            return Ending.REPLACED
        if self.signal:
            return Ending.SIGNALLED
        if self.header.ending or self.exit_code is not None:
            return Ending.EXITED
        return Ending.UNKNOWN

    @property
    def signal(self) -> int | None:
        run = self.part.run
        if run is None or self.header.ending == lib.ENDING_EXEC:
            return None
        name = self.reader.name.removeprefix(self.part.folder)
        return run.signal if self._was_reaped else run.signals.get(name)

    @property
    def exit_code(self) -> int | None:
        run = self.part.run
        return run.exit_code if run and self._was_reaped else self.header.exit_code

    @property
    def is_program(self) -> bool:
        """Whether the launcher started it, and not one of the program's processes."""
        return self.part.run is not None and self.part.run.pid == self.header.pid

    @property
    def _was_detached(self) -> bool:
        return self.part.is_attached and self.header.cut is not None

    @property
    def _was_reaped(self) -> bool:
        has_ended = self.part.run is not None and self.part.run.end_wall_ns is not None
        return self.is_program and has_ended and self.header.ending != lib.ENDING_EXEC

    @property
    def is_complete(self) -> bool:
        return not self.problems

    @property
    def has_exited(self) -> bool:
        """Whether we saw all of it, to an orderly end. Only then is what it still holds a leak."""
        has_ended = self.is_excerpt or self.ending in (Ending.EXITED, Ending.REPLACED)
        return self.is_complete and has_ended

    @property
    def end_ns(self) -> int:
        """The last moment at which it is known to have lived."""
        moments = [self.reader.start_ns, self.totals.now_ns]
        moments += [call.start_ns for call in self.in_flight]
        run = self.part.run
        if self.header.stopped and self._was_reaped and run and run.end_wall_ns:
            moments.append(self.reader.start_ns + run.end_wall_ns - self.header.start_wall_ns)
        return int(max(moments + self.host_memory.time_ns[-1:].tolist()))

    @property
    def host_memory(self) -> tables.HostMemory:
        return tables.HostMemory(self._host_memory[0])

    @property
    def has_damaged_samples(self) -> bool:
        """Its calls are whole all the same. A running process's last sample may be half written."""
        return not (self.header.running or self.is_excerpt) and self._host_memory[1]

    @cached_property
    def _host_memory(self) -> tuple[Rows, bool]:
        columns = np.dtype([("time_ns", np.int64), ("bytes", np.int64)])
        name = self.reader.name.removesuffix(CALLS_SUFFIX) + MEMORY_SUFFIX
        try:
            samples, damaged = read_memory(self.reader.storage, name)
        except FileNotFoundError:
            return np.empty(0, columns), False
        memory = samples.view(columns)
        memory["time_ns"] -= np.int64(self.header.start_monotonic_ns)
        memory["time_ns"] += self.reader.start_ns
        memory.flags.writeable = False
        return memory, damaged

    def frames(self, stack: int) -> tuple[Frame, ...]:
        return self.stacks.frames(int(stack))

    def site_id(self, stack: int) -> int:
        sites = self.stack_tallies.site
        return int(sites[stack]) if stack < len(sites) else 0

    def site(self, stack: int) -> Frame | None:
        return self.sites[self.site_id(stack)]

    def text(self, note_id: int) -> str | None:
        """A kernel's name, by the id that the tables hold."""
        return self.notes.texts.get(int(note_id))

    def object_name(self, object_type: str, number: int) -> str:
        return f"{self.prefix}{object_type}#{number}"


def _unfinished(chunk: Chunk) -> list[Call]:
    return [_call(call, chunk) for call in chunk.calls[chunk.calls["duration_ns"] < 0]]


def _call(call: Row, chunk: Chunk) -> Call:
    operands = chunk.operands[call["first_operand"] :][: call["operand_count"]]
    named = operands[["role", "value", "object"]].tolist()
    return Call(
        function=function_name(int(call["function"])),
        stack=int(call["stack"]),
        tid=int(call["tid"]),
        start_ns=int(call["start_ns"]),
        values={role: value for role, value, _ in named if role < lib.ACTION_USE},
        objects=tuple(
            (OBJECT_TYPES[role & ~lib.ACTION_MASK], number) for role, _, number in named if number
        ),
        handles=tuple(
            (role & ~lib.ACTION_MASK, value) for role, value, _ in named if role >= lib.ACTION_USE
        ),
    )


def _saved_call(noted: dict[str, Any], shift_ns: int) -> Call:
    known = {field.name: noted[field.name] for field in fields(Call) if field.name in noted}
    known["start_ns"] += shift_ns
    known["values"] = {int(role): value for role, value in noted["values"].items()}
    known["objects"] = tuple(map(tuple, noted["objects"]))
    return Call(**known)
