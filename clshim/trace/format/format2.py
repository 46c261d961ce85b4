"""Reads format 2, in which each thread of a process has a stream of packets."""

import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, zip_longest
from typing import NamedTuple

from clshim.trace.format.calls import CHUNK_CALLS, CallReader, Chunk
from clshim.trace.format.checkpoint import (
    Checkpoint,
    DamagedCheckpointError,
    checkpoint_name,
    read_checkpoint,
)
from clshim.trace.format.header import CALLS_SUFFIX, Header, read_header
from clshim.trace.format.layout import ffi, lib
from clshim.trace.format.marks import MARKS_FILE, read_marks
from clshim.trace.format.notes import Mark
from clshim.trace.format.packets import ENDLESS, Buffers, PacketReader, read_buffers
from clshim.trace.format.segments import Segment, list_segments
from clshim.trace.format.shortcuts import Shortcut, shortcuts_among
from clshim.trace.storage import Storage

_NOTE_HEADER = struct.Struct("<II")  # kind, bytes
_OPERANDS_PER_CALL = 4


class Position(NamedTuple):
    """A place between two calls, from which a new reader can go on without older packets."""

    ticks: int  # every call whose place in the order is up to this time has been read
    calls: int
    packets: list[int]  # by stream, the oldest that is still needed


class FoldedAwayError(Exception):
    """The calls that were to come next have been folded. The reader must resume from here."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.checkpoint = checkpoint


class Format2Reader(CallReader):
    def __init__(
        self, storage: Storage, name: str, header: Header, trace_start_wall_ns: int | None
    ) -> None:
        super().__init__(storage, name, header, trace_start_wall_ns)
        self.buffers = Buffers([], 0, 0)  # as the latest read found them
        self.folded = Position(0, 0, [])  # where it last resumed
        self._earlier_damage: str | None = None
        self._process = name.removesuffix(CALLS_SUFFIX)
        self._merge = ffi.gc(ffi.new("struct merge *"), lib.merge_free)
        self._out = self._merge.out
        self._streams: list[PacketReader] = []
        self._read_until = 0
        self._notes_packet = self._notes_offset = self._marks_bytes = 0
        self._later_marks: deque[Mark] = deque()

    @property
    def position(self) -> Position:
        """Ask only after `chunks` has run to its end."""
        streams = range(lib.NOTE_STREAM + 1, len(self.buffers.open_packets))
        needed = [0, *(lib.merge_needed_packet(self._merge, stream) for stream in streams)]
        packets = map(max, zip_longest(needed, self.folded.packets, fillvalue=0))
        return Position(self._read_until, self.calls_read, list(packets))

    def checkpoint(self) -> Checkpoint | None:
        """The process's latest, if it has a sound one."""
        try:
            return read_checkpoint(self.storage, checkpoint_name(self.name), self.header)
        except DamagedCheckpointError:
            self._earlier_damage = "missing its oldest calls, since their checkpoint is damaged"
            return None

    def shortcuts(self) -> list[Shortcut]:
        """Those that lie ahead, oldest first."""
        names = (name for name in self.storage.names() if name.startswith(f"{self._process}."))
        last = ENDLESS if self.header.cut is None else self.header.cut
        return [each for each in shortcuts_among(names) if self._read_until < each.ticks <= last]

    def facts(self) -> dict[str, object]:
        """What a checkpoint must hold for `resume`."""
        return {**self.position._asdict(), "damage": self._damage(), "start_ns": self.start_ns}

    def resume(self, checkpoint: Checkpoint) -> None:
        """Go on from there, whatever has been read so far."""
        self.folded = position = Position(*(checkpoint.facts[name] for name in Position._fields))
        self._earlier_damage = checkpoint.facts["damage"]
        self._merge = ffi.gc(ffi.new("struct merge *"), lib.merge_free)
        self._merge.floor = self._read_until = position.ticks
        self._merge.is_after_gap = bool(self._earlier_damage)
        self._out = self._merge.out
        self._out.calls_seen = position.calls
        # Estimated durations rest on the calls before, so begin earlier where those are kept.
        segments = list_segments(self.storage, self._process)
        oldest = {each.stream: each.first_packet for each in reversed(segments)}
        firsts = (n - (oldest.get(stream, n) < n) for stream, n in enumerate(position.packets))
        readers = [PacketReader(self.storage, self._process, *each) for each in enumerate(firsts)]
        self._streams = (self._streams or readers)[:1] + readers[1:]  # notes are never folded

    def finished_segments(self, position: Position) -> list[Segment]:
        """Those that hold only what lies before the position."""
        needed = dict(enumerate(position.packets))
        return [
            segment
            for segment, end in self._segment_ends().items()
            if end <= needed.get(segment.stream, 0)
        ]

    def time_after(self, segments: list[Segment]) -> int:
        """A time, in ticks, up to which a reader must get for these to be finished."""
        self.read_notes()
        ends, times = self._segment_ends(), [0]
        lasts = {each.stream: ends[each] for each in sorted(segments) if each in ends}
        for stream, open_packet in enumerate(self.buffers.open_packets):
            if stream in lasts:
                packets = PacketReader(self.storage, self._process, stream, lasts[stream])
                times.append(packets.next_packet(open_packet).first_return)
        return max(times)

    def _segment_ends(self) -> dict[Segment, int]:
        """For each that can grow no more, the packet after its last."""
        segments = list_segments(self.storage, self._process)
        if not self.header.running:
            full = enumerate(self.buffers.full_packets)
            segments += [Segment(self._process, stream, packet) for stream, packet in full]
        return {
            segment: following.first_packet
            for segment, following in pairwise(sorted(set(segments)))
            if following.stream == segment.stream
        }

    def progress(self) -> tuple[int, int]:
        buffers = self.buffers
        if not buffers.open_packets:
            buffers = read_buffers(self.storage, self.name, self.header)
        read = sum(stream.wanted for stream in self._streams)
        in_all = max(read, sum(buffers.full_packets)) + 1
        return read * lib.BUFFER_BYTES, in_all * lib.BUFFER_BYTES

    def read_notes(self) -> None:
        self.header = read_header(self.storage, self.name)
        self.buffers = read_buffers(self.storage, self.name, self.header)
        for stream in range(len(self._streams), len(self.buffers.open_packets)):
            self._streams.append(PacketReader(self.storage, self._process, stream))
        if self.buffers.open_packets:
            self.notes.add(self._new_notes())

    def _new_notes(self) -> Iterator[tuple[int, bytes]]:
        open_packet, packet = self.buffers.open_packets[lib.NOTE_STREAM], None
        while packet is not open_packet:
            packet = self._streams[lib.NOTE_STREAM].next_packet(open_packet)
            at = self._notes_offset if packet.number == self._notes_packet else 0
            while at + _NOTE_HEADER.size <= len(packet.tokens):
                kind, size = _NOTE_HEADER.unpack_from(packet.tokens, at)
                at += _NOTE_HEADER.size
                yield kind, packet.tokens[at : at + size]
                at += size + -size % 8
            self._notes_packet, self._notes_offset = packet.number, at

    def chunks(self, calls_per_chunk: int = CHUNK_CALLS, until: int = ENDLESS) -> Iterator[Chunk]:
        """`until` is a time in ticks. A later read goes on from there. Each chunk stays valid
        while the next is made.

        Raises FoldedAwayError.
        """
        self.read_notes_ahead()
        self._add_outside_marks()
        until = max(self._read_until, min(until, self.buffers.watermark))
        if not lib.merge_begin(self._merge, len(self.buffers.open_packets), until):
            raise MemoryError
        sizes = calls_per_chunk, calls_per_chunk * _OPERANDS_PER_CALL
        room, spare = self._prepare_output(*sizes), None
        while (result := lib.merge_run(self._merge)) != lib.MERGE_DONE:
            if result >= 0:
                self._supply(result)
            elif result == lib.MERGE_NO_MEMORY:
                raise MemoryError
            elif self._out.call_count:
                chunk = self._take_output(room)
                self._give_marks(int(chunk.calls["start_ns"][-1]))
                yield chunk
                room, spare = self._write_into(spare or self._prepare_output(*sizes)), room
            else:  # one call has more operands than a whole chunk
                room = self._prepare_output(calls_per_chunk, 4 * len(room.operands))
        self._read_until = until
        self._give_marks(ENDLESS if until >= self.buffers.watermark else self.to_ns(until))
        yield self._take_output(room)

    def read_notes_ahead(self) -> None:
        """Their marks wait until the calls get there."""
        given = len(self.notes.marks)
        self.read_notes()
        self._later_marks += self.notes.marks[given:]
        del self.notes.marks[given:]

    def _supply(self, stream: int) -> None:
        open_packet, reader = self.buffers.open_packets[stream], self._streams[stream]
        wanted, was_whole = reader.wanted, not reader.has_lost_packets
        number, tokens, times, _ = packet = reader.next_packet(open_packet)
        if was_whole and reader.has_lost_packets and (checkpoint := self.checkpoint()):
            needed = checkpoint.facts["packets"][stream : stream + 1]
            if needed and needed[0] > wanted:
                raise FoldedAwayError(checkpoint)
        if reader.has_lost_packets or packet.is_damaged:
            self._merge.is_after_gap = True
        is_open = packet is open_packet
        lib.merge_supply(
            self._merge, stream, number, tokens, len(tokens), times, len(times), is_open
        )

    def _add_outside_marks(self) -> None:
        """Each is listed with one of the processes that were running."""
        folder = self.name[: self.name.rfind("/") + 1]
        with suppress(FileNotFoundError):
            read, self._marks_bytes = self._marks_bytes, self.storage.size(folder + MARKS_FILE)
            origin = self.header.start_wall_ns - self.start_ns
            marks = read_marks(self.storage, folder, read, self._marks_bytes)
            own = [mark for mark in marks if min(mark.ticks, default="") == self.name]
            if new := [Mark(mark.wall_ns - origin, mark.text) for mark in own]:
                in_order = sorted([*self._later_marks, *new], key=lambda mark: mark.time_ns)
                self._later_marks = deque(in_order)

    def _give_marks(self, until_ns: int) -> None:
        """Marks are read with all other notes, but a listing shows them among their calls."""
        while self._later_marks and self._later_marks[0].time_ns <= until_ns:
            self.notes.marks.append(self._later_marks.popleft())

    def in_flight(self) -> Chunk:
        calls = len(self._streams)
        room = self._prepare_output(calls, calls * _OPERANDS_PER_CALL)
        while not lib.merge_in_flight(self._merge):
            room = self._prepare_output(calls, 4 * len(room.operands))
        return self._take_output(room)

    def _damage(self) -> str | None:
        if self._earlier_damage:
            return self._earlier_damage
        if any(stream.has_lost_packets for stream in self._streams):
            return "damaged: some of its segments are missing or cannot be read"
        if self.header.damaged or self.notes.damaged:
            return "damaged"
        if (
            self.storage.size(self.name)
            < lib.HEADER_BYTES + len(self.buffers.open_packets) * lib.BUFFER_BYTES
        ):
            return "cut short"
        if self._merge.is_damaged or any(packet.is_damaged for packet in self.buffers.open_packets):
            return "damaged"
        return None
