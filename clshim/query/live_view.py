"""Follows a trace while it is being written: what its program holds now, and how that changes."""

import os
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field

from clshim import procfs
from clshim.model.columns import tuples
from clshim.model.device_readings import read_device_readings
from clshim.model.model import Model, Progress
from clshim.model.process import Ending, Process
from clshim.model.tables import Kind, SeriesTable
from clshim.opencl.types import OBJECT_TYPES
from clshim.trace.format.header import CALLS_SUFFIX
from clshim.trace.format.memory import MEMORY_SUFFIX, ROW, pack_row
from clshim.trace.format.notes import Mark
from clshim.trace.format.run import RunInfo
from clshim.trace.storage import Folder

ALL_SITES = -1
KIND_NAMES = dict(enumerate(OBJECT_TYPES))
KIND_NAMES |= {Kind.MAPPING: "mapping", Kind.BACKLOG: "backlog"}
RATE_SECONDS = 5.0  # rates are means over about this long
_LAUNCH_SECONDS = 60  # a process that began this long after its run has only inherited the pid
_FRESH_NS = 5 * 10**9  # samples of memory stop if `clshim trace` is killed

Key = tuple[int, int]  # a key of KIND_NAMES, and a call site or ALL_SITES


@dataclass(frozen=True)
class Level:
    count: float = 0
    bytes: float = 0
    created: float = 0

    def plus(self, other: "Level", times: float = 1) -> "Level":
        return Level(
            self.count + times * other.count,
            self.bytes + times * other.bytes,
            self.created + times * other.created,
        )


@dataclass
class Figures:
    """Amounts, or else their changes per second."""

    calls: float = 0
    host_bytes: float | None = None
    device_bytes: float | None = None
    levels: defaultdict[Key, Level] = field(default_factory=lambda: defaultdict(Level))

    def add(self, key: Key, level: Level) -> None:
        self.levels[key] = self.levels[key].plus(level)

    def add_process(self, process: Process) -> None:
        """`process.series` would close a sample of the timelines at each refresh."""
        series = SeriesTable(process.replay.table("series"))
        series = series[(series.kind != Kind.LAUNCHES) & (series.created > 0)]
        columns = series.kind, series.site, series.count, series.bytes, series.created
        for kind, site, *amounts in tuples(*columns):
            self.add((kind, site), Level(*amounts))
            self.add((kind, ALL_SITES), Level(*amounts))

    @property
    def bytes(self) -> float:
        totals = [(kind, ALL_SITES) for kind in range(len(OBJECT_TYPES))]
        return sum(self.levels[key].bytes for key in totals if key in self.levels)

    def types(self) -> list[Key]:
        """Every type that was created, and mappings and backlog where there are any."""
        totals = sorted(key for key in self.levels if key[1] == ALL_SITES)
        return [key for key in totals if key[0] < len(OBJECT_TYPES) or self.levels[key].count]

    def sites(self, rates: "Figures") -> list[Key]:
        """Those that hold anything: the growing first, then by their share of bytes or objects."""
        held = {key: level for key, level in self.levels.items() if key[1] != ALL_SITES}
        held = {key: level for key, level in held.items() if level.count or level.bytes}
        all_objects = sum(level.count for level in held.values()) or 1
        all_bytes = sum(level.bytes for level in held.values()) or 1

        def rank(key: Key) -> tuple[bool, float]:
            level, rate = held[key], rates.levels[key]
            share = max(level.count / all_objects, level.bytes / all_bytes)
            return rate.count > 0 or rate.bytes > 0, share

        return sorted(held, key=rank, reverse=True)

    def rates_since(self, earlier: "Figures", seconds: float) -> "Figures":
        rates = Figures(calls=(self.calls - earlier.calls) / seconds)
        if self.host_bytes and earlier.host_bytes:
            rates.host_bytes = (self.host_bytes - earlier.host_bytes) / seconds
        if self.device_bytes and earlier.device_bytes:
            rates.device_bytes = (self.device_bytes - earlier.device_bytes) / seconds
        for key, level in self.levels.items():
            change = level.plus(earlier.levels.get(key, Level()), times=-1)
            rates.levels[key] = Level().plus(change, times=1 / seconds)
        return rates


class Monitor:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.running: list[Process] = []
        self.has_ended = False
        self.now = Figures()  # of the running processes or, at the end, of all as they ended
        self.rates = Figures()  # empty until there are two moments to compare
        self.latest_mark: Mark | None = None
        self._recent: deque[tuple[float, Figures]] = deque()
        self._ended: set[Process] = set()
        self._left = Figures()  # by the processes that have ended

    @property
    def knows_ending(self) -> bool:
        return all(run.end_wall_ns for run in self.model.runs)

    def is_alive(self) -> bool:
        """A quick look, which reads nothing of the trace."""
        if not isinstance(self.model.storage, Folder):
            return False
        pids = [process.header.pid for process in self.running]
        return any(map(_is_under_way, self.model.runs)) or any(map(_start_seconds, pids))

    def refresh(self, progress: Progress | None = None) -> None:
        """Read what is new."""
        was_alive = self.is_alive()  # asked first, so that no last process or call is missed
        self.model.discover()
        seconds = time.monotonic()
        for _ in self.model.read(progress):
            pass
        unsettled = [process for process in self.model.processes if process not in self._ended]
        self.running = [process for process in unsettled if process.ending is Ending.RUNNING]
        self.has_ended = not (was_alive or self.running or self.is_alive())
        self.now = Figures(calls=sum(each.reader.calls_read for each in self.model.processes))
        for process in unsettled:
            self._take_in(process)
        for key, left in self._left.levels.items():
            self.now.add(key, left if self.has_ended else Level(created=left.created))
        self._measure_rates(seconds)

    def _take_in(self, process: Process) -> None:
        if process.notes.marks:
            self.latest_mark = process.notes.marks[-1]
            process.notes.marks.clear()  # a server may set them without end
        if process.ending is Ending.RUNNING:
            self.now.add_process(process)
            if (host_bytes := _latest_host_bytes(process)) is not None:
                self.now.host_bytes = (self.now.host_bytes or 0) + host_bytes
            if (device_bytes := _latest_device_bytes(process)) is not None:
                self.now.device_bytes = (self.now.device_bytes or 0) + device_bytes
        else:
            self._left.add_process(process)
            self._ended.add(process)
            process.restart()  # frees its tables

    def _measure_rates(self, seconds: float) -> None:
        recent = self._recent
        while len(recent) > 1 and seconds - recent[1][0] >= RATE_SECONDS:
            recent.popleft()
        if self.has_ended:
            self.rates = Figures()
        elif recent:
            self.rates = self.now.rates_since(recent[0][1], seconds - recent[0][0])
        recent.append((seconds, self.now))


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


def _latest_device_bytes(process: Process) -> int | None:
    readings = read_device_readings(process)
    now_ns = time.monotonic_ns() - process.header.start_monotonic_ns + process.reader.start_ns
    is_fresh = len(readings) and now_ns - readings.time_ns[-1] < _FRESH_NS
    return int(readings.bytes[-1]) if is_fresh else None


def _is_under_way(run: RunInfo) -> bool:
    """`clshim trace` may have been killed, and then its program's ending is never recorded."""
    if run.end_wall_ns is not None or run.pid is None or run.host != os.uname().nodename:
        return False
    started = _start_seconds(run.pid)
    return started is not None and started < run.start_wall_ns / 1e9 + _LAUNCH_SECONDS


def _start_seconds(pid: int) -> float | None:
    """When a process began, by the wall clock, or None if it has ended."""
    try:
        stat = procfs.stat(pid)
    except OSError:
        return None
    if stat.has_ended:
        return None
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + stat.start_ticks / os.sysconf("SC_CLK_TCK")
