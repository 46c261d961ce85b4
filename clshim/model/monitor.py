"""Follows a trace while it is being written: what its program holds now, and how that changes."""

import os
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from clshim.model.model import Model, Progress
from clshim.model.process import Ending, Process
from clshim.trace.header import CALLS_SUFFIX
from clshim.trace.layout import lib
from clshim.trace.memory import MEMORY_SUFFIX, ROW, pack_row
from clshim.trace.notes import Mark
from clshim.trace.run import Run
from clshim.trace.storage import Folder

ALL_SITES = -1
RATE_SECONDS = 5.0  # rates are means over about this long
_LAUNCH_SECONDS = 60  # a process that began this long after its run has only inherited the pid
_FRESH_NS = 5 * 10**9  # samples of host memory stop if `clshim trace` is killed


@dataclass
class Level:
    count: int = 0
    bytes: int = 0
    created: int = 0

    def add(self, count: int, size: int, created: int) -> None:
        self.count += count
        self.bytes += size
        self.created += created


Levels = defaultdict[tuple[int, int], Level]  # by kind of series, and site or ALL_SITES


@dataclass
class Snapshot:
    """Over the running processes or, once the program has ended, over all as they ended."""

    seconds: float  # by a monotonic clock
    calls: int = 0
    host_bytes: int | None = None
    levels: Levels = field(default_factory=lambda: defaultdict(Level))


class Monitor:
    """It never asks for `process.tables`, since each time would add a sample to the timelines."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.running: list[Process] = []
        self.has_ended = False
        self.latest_mark: Mark | None = None
        self._snapshots: deque[Snapshot] = deque()
        self._ended: set[Process] = set()
        self._left: Levels = defaultdict(Level)  # by the processes that have ended

    @property
    def now(self) -> Snapshot:
        return self._snapshots[-1]

    @property
    def earlier(self) -> Snapshot | None:
        """What to measure rates against, where they mean anything."""
        return None if self.has_ended or len(self._snapshots) < 2 else self._snapshots[0]

    @property
    def knows_ending(self) -> bool:
        return all(part.run.end_wall_ns for part in self.model.parts if part.run)

    def is_alive(self) -> bool:
        """A quick look, which reads nothing of the trace."""
        if not isinstance(self.model.storage, Folder):
            return False
        runs = [part.run for part in self.model.parts if part.run]
        pids = [process.header.pid for process in self.running]
        return any(map(_is_under_way, runs)) or any(map(_start_seconds, pids))

    def refresh(self, progress: Progress | None = None) -> None:
        """Read what is new."""
        was_alive = self.is_alive()  # asked first, so that no last process or call is missed
        self.model.discover()
        snapshot = Snapshot(time.monotonic())
        for _ in self.model.read(progress):
            pass
        unsettled = [process for process in self.model.processes if process not in self._ended]
        self.running = [process for process in unsettled if process.ending is Ending.RUNNING]
        self.has_ended = not (was_alive or self.is_alive())
        for process in unsettled:
            self._take_in(process, snapshot)
        for key, left in self._left.items():
            held = (left.count, left.bytes) if self.has_ended else (0, 0)
            snapshot.levels[key].add(*held, left.created)
        snapshot.calls = sum(process.reader.calls_read for process in self.model.processes)
        self._remember(snapshot)

    def _take_in(self, process: Process, snapshot: Snapshot) -> None:
        if process.notes.marks:
            self.latest_mark = process.notes.marks[-1]
            process.notes.marks.clear()  # a server may set them without end
        if process.ending is Ending.RUNNING:
            _add_levels(snapshot.levels, process)
            if (host_bytes := _latest_host_bytes(process)) is not None:
                snapshot.host_bytes = (snapshot.host_bytes or 0) + host_bytes
        else:
            _add_levels(self._left, process)
            self._ended.add(process)
            process.restart()  # frees its tables

    def _remember(self, snapshot: Snapshot) -> None:
        snapshots = self._snapshots
        snapshots.append(snapshot)
        while len(snapshots) > 2 and snapshot.seconds - snapshots[1].seconds >= RATE_SECONDS:
            snapshots.popleft()


def _add_levels(levels: Levels, process: Process) -> None:
    series = process.replay.table("series")
    series = series[(series["kind"] != lib.KIND_LAUNCHES) & (series["created"] > 0)]
    for kind, site, *level in series[["kind", "site", "count", "bytes", "created"]].tolist():
        levels[kind, site].add(*level)
        levels[kind, ALL_SITES].add(*level)


def _latest_host_bytes(process: Process) -> int | None:
    storage = process.reader.storage
    name = process.reader.name.removesuffix(CALLS_SUFFIX) + MEMORY_SUFFIX
    with suppress(OSError), storage.open(name) as file:
        file.seek(max(storage.size(name) // ROW.size - 1, 0) * ROW.size)
        if len(row := file.read(ROW.size)) == ROW.size:
            monotonic_ns, size, _ = ROW.unpack(row)
            age_ns = time.monotonic_ns() - monotonic_ns
            return size if row == pack_row(monotonic_ns, size) and age_ns < _FRESH_NS else None
    return None


def _is_under_way(run: Run) -> bool:
    """`clshim trace` may have been killed, and then its program's ending is never recorded."""
    if run.end_wall_ns is not None or run.pid is None or run.host != os.uname().nodename:
        return False
    started = _start_seconds(run.pid)
    return started is not None and started < run.start_wall_ns / 1e9 + _LAUNCH_SECONDS


def _start_seconds(pid: int) -> float | None:
    """When a process began, by the wall clock, or None if it has ended."""
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    if not status or (status[0] in b"ZX" and int(status[17]) <= 1):
        return None
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + int(status[19]) / os.sysconf("SC_CLK_TCK")
