"""What the readers of all format versions offer: a process's calls, a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clshim.trace.format.header import Header
from clshim.trace.format.layout import Row, Rows, dtype_of, pointer_to
from clshim.trace.format.notes import Notes
from clshim.trace.gaps import Gap, Reason
from clshim.trace.storage import Storage

CHUNK_CALLS = 1 << 15
_MOST_NS = 10**17


@dataclass(frozen=True)
class Chunk:
    """`struct call` and `struct operand` rows (csrc/replay/decoded.h). The next chunk overwrites
    them."""

    calls: Rows
    operands: Rows

    def owners(self) -> Rows:
        """For each operand, the row of its call."""
        return np.repeat(np.arange(len(self.calls)), self.calls["operand_count"])


class CallReader(ABC):
    """Reads from the start. Where the process is running, a later read goes on from there.

    Times count from `trace_start_wall_ns`.
    """

    _out: Row  # struct decoded

    def __init__(
        self, storage: Storage, name: str, header: Header, trace_start_wall_ns: int | None
    ) -> None:
        self.storage = storage
        self.name = name
        self.header = header
        self.notes = Notes(self.to_ns)
        since_start = header.start_wall_ns - (trace_start_wall_ns or header.start_wall_ns)
        self.start_ns = min(max(since_start, 0), _MOST_NS)

    @abstractmethod
    def chunks(self, calls_per_chunk: int = CHUNK_CALLS) -> Iterator[Chunk]:
        """What has been written since the last time. `notes` keeps up with it."""

    @abstractmethod
    def in_flight(self) -> Chunk:
        """The calls in flight, except for releases, which `chunks` gives as unfinished calls."""

    @abstractmethod
    def read_notes(self) -> None:
        """Fill in `notes`, for a caller that will not ask for any calls."""

    @abstractmethod
    def progress(self) -> tuple[int, int]:
        """About how many bytes have been read, and how many there are."""

    @abstractmethod
    def _damage(self) -> str | None: ...

    @property
    def calls_read(self) -> int:
        return int(self._out.calls_seen)

    def problems(self) -> list[Gap]:
        """Why what was read may not be all that the process did. Ask after `in_flight`."""
        gaps = []
        if stop := self.header.stopped:
            gaps.append(Gap(stop.reason, f"recording stopped early: {stop}"))
        if unwrapped := ", ".join(sorted(self.notes.unwrapped_functions)):
            text = f"too many functions were looked up to follow {unwrapped}"
            gaps.append(Gap(Reason.TOO_MANY_LOOKUPS, text))
        for library in sorted(self.notes.deep_bound):
            text = f"{library} was loaded with RTLD_DEEPBIND, which hides its calls"
            if loaders := ", ".join(sorted(self.notes.without_layers)):
                gaps.append(Gap(Reason.NO_LAYERS, f"{text}, and {loaders} cannot load layers"))
            else:
                gaps.append(Gap(Reason.DEEP_BOUND, text))
        for library in sorted(self.notes.taken_calls):
            text = f"{library} is preloaded ahead of the shim, and takes OpenCL calls"
            gaps.append(Gap(Reason.PRELOADED_AHEAD, text))
        if damage := self._damage():
            gaps.append(Gap(Reason.DAMAGED, f"{self.name} is {damage}"))
        return gaps

    def to_ns(self, ticks: int) -> int:
        elapsed = (ticks - self.header.start_ticks) * self.header.tick_ns
        return self.start_ns + (int(min(elapsed, _MOST_NS)) if elapsed > 0 else 0)

    def _prepare_output(self, calls: int, operands: int) -> Chunk:
        """Room for the decoder to write into."""
        room = Chunk(np.empty(calls, dtype_of("call")), np.empty(operands, dtype_of("operand")))
        return self._write_into(room)

    def _write_into(self, room: Chunk) -> Chunk:
        out = self._out
        out.start_ticks, out.tick_ns = self.header.start_ticks, self.header.tick_ns
        out.origin_ns = self.start_ns
        out.calls, out.operands = pointer_to(room.calls), pointer_to(room.operands)
        out.call_room, out.operand_room = len(room.calls), len(room.operands)
        out.call_count = out.operand_count = 0
        return room

    def _take_output(self, room: Chunk) -> Chunk:
        out = self._out
        chunk = Chunk(room.calls[: out.call_count], room.operands[: out.operand_count])
        out.call_count = out.operand_count = 0
        return chunk
