"""Reads a process's file into NumPy arrays of calls, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from clshim.trace.format.header import read_header
from clshim.trace.format.layout import Row, Rows, dtype_of, ffi, lib, pointer_to
from clshim.trace.format.notes import Notes
from clshim.trace.gaps import Gap, Reason
from clshim.trace.storage import Storage

CHUNK_RECORDS = 1 << 15
_MOST_NS = 10**17


@dataclass(frozen=True)
class Chunk:
    """`struct call` and `struct operand` rows (csrc/replay/decode.h). The next chunk overwrites
    them."""

    calls: Rows
    operands: Rows

    def owners(self) -> Rows:
        """For each operand, the row of its call."""
        return np.repeat(np.arange(len(self.calls)), self.calls["operand_count"])


class CallReader:
    """Reads one file from its start. Where the process is running, a later read goes on from there.

    Times count from `trace_start_wall_ns`.
    """

    def __init__(self, storage: Storage, name: str, trace_start_wall_ns: int | None = None) -> None:
        self.storage = storage
        self.name = name
        self.header = read_header(storage, name)
        self.notes = Notes(self._to_ns)
        since_start = self.header.start_wall_ns - (trace_start_wall_ns or self.header.start_wall_ns)
        self.start_ns = min(max(since_start, 0), _MOST_NS)
        self._decoder = ffi.new("struct decoder *")
        self._decoder.start_ticks = self.header.start_ticks
        self._decoder.origin_ns = self.start_ns

    @property
    def bytes_read(self) -> int:
        return self.header.records_offset + int(self._decoder.records_seen * lib.RECORD_BYTES)

    @property
    def calls_read(self) -> int:
        return int(self._decoder.calls_seen)

    def chunks(self, records_per_read: int = CHUNK_RECORDS) -> Iterator[Chunk]:
        """What has been written since the last time. `notes` keeps up with it."""
        self.header = read_header(self.storage, self.name)
        decoder = self._decoder
        decoder.tick_ns = self.header.tick_ns
        decoder.reserved_records = self.header.reserved_records
        decoder.possible_holes = self._interrupted_threads()
        decoder.is_running = self.header.running
        output = _Output(decoder, CHUNK_RECORDS)
        with self.storage.open(self.name) as file:
            file.seek(self.bytes_read)
            for _ in self._decoded(file, records_per_read):
                self.notes.add(*output.notes())
                yield output.chunk()

    def _decoded(self, file: BinaryIO, records_per_read: int) -> Iterator[None]:
        size = lib.RECORD_BYTES
        records = np.empty(CHUNK_RECORDS * size, np.uint8)
        held = 0  # bytes that wait for the rest of their call or note
        while got := file.readinto(records[held : held + records_per_read * size].data):  # type: ignore[attr-defined]
            held += got
            used = size * lib.decode(self._decoder, pointer_to(records), held // size)
            yield
            if self.header.running and self._decoder.records_seen >= self.header.reserved_records:
                return
            if not used and held == len(records):
                if self.header.running:
                    return
                used = held  # no call or note is this long
                self._decoder.records_seen += CHUNK_RECORDS
                self._decoder.damaged_records += CHUNK_RECORDS
            held -= used
            records[:held] = records[used : used + held]

    def slots(self) -> Chunk:
        """The calls in flight, except for releases, which `chunks` gives as unfinished calls."""
        slots = self._slot_words()
        output = _Output(self._decoder, 2 * len(slots))
        lib.decode_slots(self._decoder, pointer_to(slots), len(slots))
        return output.chunk()

    def _slot_words(self) -> Rows:
        with self.storage.open(self.name) as file:
            file.seek(lib.HEADER_BYTES)
            data = file.read(self.header.slots_used * lib.SLOT_BYTES)
        return np.frombuffer(data, f"({lib.SLOT_BYTES // 8},)u8", len(data) // lib.SLOT_BYTES)

    def _interrupted_threads(self) -> int:
        """Each of them can have left one run of records unwritten."""
        slots = self._slot_words()
        if len(slots) == self.header.slot_count:
            return len(slots)  # further threads have no slot to tell by
        return int(np.count_nonzero(slots[:, 0] | slots[:, lib.SLOT_WRITING_WORD]))

    def problems(self) -> list[Gap]:
        """Why what was read may not be all that the process did. Ask after `chunks` and `slots`."""
        gaps = []
        if stop := self.header.stopped:
            gaps.append(Gap(stop.reason, f"recording stopped early: {stop}"))
        if unwrapped := ", ".join(sorted(self.notes.unwrapped_functions)):
            text = f"too many functions were looked up to follow {unwrapped}"
            gaps.append(Gap(Reason.TOO_MANY_LOOKUPS, text))
        for library in sorted(self.notes.deep_bound):
            text = f"{library} was loaded with RTLD_DEEPBIND, which hides its calls"
            gaps.append(Gap(Reason.DEEP_BOUND, text))
        for library in sorted(self.notes.taken_calls):
            text = f"{library} is preloaded ahead of the shim, and takes OpenCL calls"
            gaps.append(Gap(Reason.PRELOADED_AHEAD, text))
        if not self.header.running and (damage := self._damage()):
            gaps.append(Gap(Reason.DAMAGED, f"{self.name} is {damage}"))
        return gaps

    def _damage(self) -> str | None:
        header, decoder = self.header, self._decoder
        size = self.storage.size(self.name)
        expected = header.records_offset + header.reserved_records * lib.RECORD_BYTES
        if header.damaged or self.notes.damaged or decoder.damaged_records:
            return "damaged"
        if not header.stopped and decoder.holes > decoder.possible_holes:
            return "damaged: some of its records are blank"
        if not header.stopped and min(size, self.bytes_read) < expected - self._unallocated(size):
            return "cut short"
        return None

    def _unallocated(self, size: int) -> int:
        """A process that is killed while it makes its file grow has reserved more than there is."""
        was_growing = size % (256 << 10) == 0 and (
            self.header.slots_used > 1 or not self.header.ending
        )
        return int(self.header.slots_used * 64 * lib.RECORD_BYTES) if was_growing else 0

    def _to_ns(self, ticks: int) -> int:
        elapsed = (ticks - self.header.start_ticks) * self.header.tick_ns
        return self.start_ns + (int(min(elapsed, _MOST_NS)) if elapsed > 0 else 0)


class _Output:
    """Room for all that a number of records can hold."""

    def __init__(self, decoder: Row, records: int) -> None:
        self._decoder = decoder
        self._calls = np.empty(records, dtype_of("call"))
        self._operands = np.empty(records * lib.MORE_OPERANDS, dtype_of("operand"))
        self._notes = np.empty(records, dtype_of("note"))
        self._note_bytes = np.empty(records * lib.NOTE_BYTES, np.uint8)
        decoder.calls, decoder.operands = pointer_to(self._calls), pointer_to(self._operands)
        decoder.notes, decoder.note_bytes = pointer_to(self._notes), pointer_to(self._note_bytes)

    def chunk(self) -> Chunk:
        decoder = self._decoder
        return Chunk(self._calls[: decoder.call_count], self._operands[: decoder.operand_count])

    def notes(self) -> tuple[Rows, bytes]:
        decoder = self._decoder
        data = self._note_bytes[: decoder.note_byte_count].tobytes()
        return self._notes[: decoder.note_count], data
