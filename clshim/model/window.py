"""A trace between two moments, judged as if that were the whole run."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from clshim import units
from clshim.errors import ClshimError
from clshim.model.call_sites import Sites
from clshim.model.folded_window import FoldedWindow, snapshot_of
from clshim.model.model import Model, Progress
from clshim.model.moments import Moment, When, Window, all_marks, find_window
from clshim.model.process import Ending, Process
from clshim.model.saved_state import Tables, up_to_date
from clshim.model.tables import HostMemory
from clshim.opencl.types import OBJECT_TYPES
from clshim.trace.format.calls import CallReader, Chunk
from clshim.trace.format.checkpoint import DamagedCheckpointError, read_checkpoint, snapshot_name
from clshim.trace.format.format2 import FoldedAwayError, Format2Reader
from clshim.trace.format.notes import Mark
from clshim.trace.format.packets import ENDLESS
from clshim.trace.gaps import Gap, Reason
from clshim.trace.parts import Part

_PATIENCE_SECONDS = 5


class WindowModel(Model):
    """Unless `between` narrows it, the window is all that was recorded."""

    _marks: list[Mark] | None = None  # those within a narrowed window

    def between(self, since: When | None, until: When | None) -> "WindowModel":
        marks = all_marks(self.storage, self.parts, self.start_wall_ns)
        self.window = window = find_window(marks, since, until)
        self._marks = [Mark(m.time_ns, m.text or "") for m in marks if window.holds(m.time_ns)]
        self.discover()  # so that no process that began before the marks is missed
        for process in self.processes:
            assert isinstance(process, WindowProcess)
            process.window = self.window
        for part in self.parts:
            run, end = part.run, self.window.until
            if run and end and run.end_wall_ns and self._time_of(run.end_wall_ns) > end.time_ns:
                part.run = run._replace(signal=None, exit_code=None)  # it ended later
        return self

    def _process(self, reader: CallReader, part: Part) -> Process:
        return WindowProcess(reader, part, self.sites)

    def _time_of(self, wall_ns: int) -> int:
        return wall_ns - (self.start_wall_ns or wall_ns)

    def replay(self, progress: Progress | None = None) -> "WindowModel":
        self.window = self.window or Window()
        now_ns = self._time_of(time.time_ns())
        super().replay(progress)
        self.is_folded_window = any(isinstance(p.replay, FoldedWindow) for p in self.processes)
        if self._marks is not None:
            for process in self.processes:
                process.notes.marks = self._marks if process.number == 1 else []
        ends = [part.run.end_wall_ns for part in self.parts if part.run]
        is_running = any(process.header.running for process in self.processes)
        end_ns = self._time_of(max(filter(None, ends))) if ends and all(ends) else now_ns
        since, until = self.window.since, self.window.until
        if is_running and until and until.text is None and until.time_ns > now_ns:
            raise ClshimError(f"--until {until} is yet to come: the run is {_at(now_ns)}")
        if since and since.text is None and since.time_ns > (now_ns if is_running else end_ns):
            state = f"is {_at(now_ns)}" if is_running else f"ended {_at(end_ns)}"
            raise ClshimError(f"--since {since} is past the end: the run {state}")
        return self


def _at(time_ns: int) -> str:
    return f"at {units.duration(time_ns)}"


class WindowProcess(Process):
    """Its replay gets only the window's calls, so older objects are simply unknown to it."""

    def __init__(self, reader: CallReader, part: Part, sites: Sites) -> None:
        super().__init__(reader, part, sites)
        self.is_excerpt = True
        self.window = Window()
        self.goes_on = False  # past the window's end, so how it ends does not matter
        self._created_before = [0] * len(OBJECT_TYPES)
        self._rest: Iterator[Chunk] = iter(())  # format 1 only: the calls after the latest cut

    def _read_new_calls(self, calls_per_chunk: int) -> Iterator[Chunk]:
        """A window is read once, unless folding overtakes us."""
        since, until = self.window.since, self.window.until
        since = since if since and self._began_before(since) else None
        if not isinstance(self.reader, Format2Reader):
            self._rest = self.reader.chunks()
        if until and not self._began_before(until):
            self.goes_on = True
        elif self._is_folded(since) or self._is_folded(until):
            yield from self._read_folded(since, until)
        else:
            if since:
                yield from self._take_until(since)  # to number objects as the whole trace does
                self._created_before = self.totals.created.tolist()
                self.restart()
                self.first_call = self.last_call = None
            yield from self._take_until(until)
            self._conclude()

    def _first_needed_ticks(self) -> int:
        first = self.window.since or self.window.until
        return first.ticks_in(self.reader) if first else ENDLESS

    def _began_before(self, moment: Moment) -> bool:
        return moment.ticks_in(self.reader) > self.header.start_ticks

    def _is_folded(self, moment: Moment | None) -> bool:
        folded = self.reader.folded.ticks if isinstance(self.reader, Format2Reader) else 0
        return moment is not None and moment.ticks_in(self.reader) < folded

    def _read_folded(self, since: Moment | None, until: Moment | None) -> Iterator[Chunk]:
        self._created_before = [0] * len(OBJECT_TYPES)
        start = self._snapshot(since) if since else None
        if until and self._is_folded(until):
            end = self._snapshot(until)
            self._conclude()
        else:
            yield from self._take_until(until)
            self._conclude()
            end = snapshot_of(self.replay)
        self.replay = FoldedWindow(start, end, self.replay)

    def _snapshot(self, moment: Moment) -> Tables:
        folded = (
            f"the calls up to {units.duration(self.folded_ns)} were folded to stay within --keep"
        )
        if not moment.key:
            raise ClshimError(f"{folded}: before that, a window needs a mark instead of {moment}")
        name = snapshot_name(self.reader.name, moment.key)
        try:
            snapshot = read_checkpoint(self.reader.storage, name, self.header)
        except DamagedCheckpointError:
            raise ClshimError(
                f"{folded}, and {name}, which stands for {moment}, is damaged"
            ) from None
        if not snapshot:
            raise ClshimError(f"{folded}, and no record was kept for {moment}: choose a later mark")
        return up_to_date(snapshot, self.reader.start_ns)

    def _take_until(self, moment: Moment | None) -> Iterator[Chunk]:
        for chunk in self._calls_until(moment):
            self.take(chunk)
            yield chunk

    def _calls_until(self, moment: Moment | None) -> Iterator[Chunk]:
        if isinstance(self.reader, Format2Reader):
            yield from self._in_order_until(self.reader, moment)
            return
        for chunk in self._rest:
            if moment and len(later := np.flatnonzero(chunk.calls["start_ns"] > moment.time_ns)):
                self._rest = chain([Chunk(chunk.calls[later[0] :], chunk.operands)], self._rest)
                yield Chunk(chunk.calls[: later[0]], chunk.operands)
                return
            yield chunk

    def _in_order_until(self, reader: Format2Reader, moment: Moment | None) -> Iterator[Chunk]:
        ticks = moment.ticks_in(reader) if moment else ENDLESS
        yield from self._hurried(reader.chunks(until=ticks))
        # A thread that is writing a call holds the others' back for a moment.
        wanted, deadline = min(ticks, reader.buffers.latest), time.monotonic() + _PATIENCE_SECONDS
        while reader.position.ticks < wanted and not reader.header.stopped:
            if time.monotonic() > deadline:
                self.problems.append(Gap(Reason.DAMAGED, "a thread did not finish writing a call"))
                return
            time.sleep(0.001)
            yield from reader.chunks(until=ticks)

    def _conclude(self) -> None:
        since, until = self.window.since, self.window.until
        problems = self.problems + self.reader.problems() + self.part.attach_gaps
        has_calls_later = until is not None and self._has_calls_after(until)
        is_copy = self.header.cut is not None and not self.part.is_attached
        self.goes_on = has_calls_later or self.header.running or (is_copy and not until)
        if not self.goes_on:
            self._read_ending()
            problems = problems + self.problems
            self.goes_on = bool(until and self._outlived(until))
            self.ended_earlier = bool(since and not (self.totals.calls or self._outlived(since)))
        elif not until and self.header.running:
            self._read_ending()
        if self.goes_on and until:
            self.in_flight = []
        if has_calls_later and (stop := self.header.stopped):
            problems = [gap for gap in problems if gap.reason != stop.reason]
        self.problems = list(dict.fromkeys(problems))
        # Handles that it did not see being made prove nothing about a fork.
        self.reader.header = replace(self.header, forked=self.header.forked and not since)

    def _has_calls_after(self, moment: Moment) -> bool:
        later = self.reader.chunks(1) if isinstance(self.reader, Format2Reader) else self._rest
        try:
            return self._is_folded(moment) or any(len(chunk.calls) for chunk in later)
        except FoldedAwayError:
            return True

    def _outlived(self, moment: Moment) -> bool:
        if self.reader.name in moment.ticks:  # it was running at the mark; samples may be sparse
            return True
        run, times = self.part.run, super().host_memory.time_ns[-1:].tolist()
        if run and run.end_wall_ns and self.is_program and self.ending != Ending.REPLACED:
            times.append(self.reader.start_ns + run.end_wall_ns - self.header.start_wall_ns)
        return bool(moment.time_ns < max([super().end_ns, *times]))

    @property
    def ending(self) -> Ending:
        return Ending.RUNNING if self.goes_on else super().ending

    @property
    def signal(self) -> int | None:
        return None if self.goes_on else super().signal

    @property
    def exit_code(self) -> int | None:
        return None if self.goes_on else super().exit_code

    @property
    def host_memory(self) -> HostMemory:
        """None: older objects may explain its growth, and they are unknown."""
        return super().host_memory[:0]

    def object_name(self, object_type: str, number: int) -> str:
        is_known = number and object_type in OBJECT_TYPES
        before = self._created_before[OBJECT_TYPES.index(object_type)] if is_known else 0
        return super().object_name(object_type, number + before)
