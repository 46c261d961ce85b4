"""Keeps one run's folder within --keep: compresses finished segments, and folds the oldest.
It also leaves shortcuts, from which reports and later folds go on.

Every step leaves a whole trace. A new file appears under its name only once it is whole, and
what it replaces goes only after that.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from clshim.model import shortcut_plan
from clshim.model.folded_window import snapshot_of
from clshim.model.model import Model
from clshim.model.moments import OUTSIDE, Moment, all_marks
from clshim.model.process import Process
from clshim.trace.format.budget import give_back
from clshim.trace.format.calls import Chunk
from clshim.trace.format.checkpoint import (
    SNAPSHOT_SUFFIX,
    Checkpoint,
    checkpoint_name,
    encode,
    snapshot_name,
)
from clshim.trace.format.format2 import Format2Reader
from clshim.trace.format.header import CALLS_SUFFIX, UnreadableError, read_header
from clshim.trace.format.layout import lib
from clshim.trace.format.read_ahead import read_ahead
from clshim.trace.format.segments import (
    COMPRESSED_SUFFIX,
    SEGMENT_SUFFIX,
    Segment,
    compress_segment,
    segment_named,
)
from clshim.trace.format.shortcuts import Shortcut, encode_shortcut, shortcuts_among
from clshim.trace.format.versions import open_reader
from clshim.trace.storage import DRAFT_SUFFIX, Folder, replace_file
from clshim.trace.symbols.symbol_cache import SymbolCache

# Shares of --keep.
_FOLDED_DOWN_TO = 3 / 4
_LEAST_FOR_CALLS = 1 / 8  # or else large checkpoints would be rewritten for each segment
_MOST_FOR_SNAPSHOTS, _LEAST_SNAPSHOT_BYTES = 1 / 4, 4 << 20
_MOST_FOR_SHORTCUTS = 1 / 8
_MOST_FOLDED_AT_ONCE = 64 << 20  # bytes; a kill costs the work since the last checkpoint
_SNAPSHOT_SECONDS = 2.0  # in one fold, for marks from inside a program, which can be endless
_SHORTEST_PAUSE, _PAUSE_PER_FILE = 0.05, 0.0002

Files = dict[str, os.stat_result]


class Compactor:
    """Only one may work on a folder at a time."""

    def __init__(self, folder: Path, keep: int, reads_ahead: bool = False) -> None:
        self._reads_ahead = reads_ahead
        self._folder, self._keep = folder, keep
        self._storage = Folder(folder)
        self._symbols = SymbolCache(self._storage, "", just_ended=True)
        self._ended: set[str] = set()
        self._too_small: set[str] = set()  # ended processes whose checkpoint would save nothing
        self._replayed: dict[str, int] = {}  # packets, for a process that could get no further
        self._next_compression = 0.0
        self.pause_seconds = _SHORTEST_PAUSE  # between looks at the folder
        for draft in folder.glob(f"*{DRAFT_SUFFIX}"):  # from one that was killed
            draft.unlink()

    def step(self) -> bool:
        """Do what is due. Gives whether it folded anything, in which case more may be due."""
        self._compress()
        files = self._files()
        if sum(stat.st_size for stat in files.values()) <= self._keep:
            return False
        oldest = self._oldest(files)
        if not oldest:
            return False
        model = Model(self._folder)
        marks = all_marks(model.storage, model.parts, model.start_wall_ns)
        has_folded = False
        for process in model.processes:
            if segments := oldest.get(process.reader.name.removesuffix(CALLS_SUFFIX)):
                has_folded |= self._fold(process, segments, marks)
                process.restart()  # frees its tables
        self._limit_snapshots()
        return has_folded

    def add_shortcut(self) -> bool:
        """Gives whether one was due, in which case more may be."""
        files = self._files()
        segments = {each: stat for name, stat in files.items() if (each := segment_named(name))}
        folded, written = shortcut_plan.packets_written(list(segments))
        done = {each.process: each.packets for each in shortcuts_among(files)} | self._replayed
        lags = {name: written[name] - max(folded[name], done.get(name, 0)) for name in written}
        if not (name := shortcut_plan.furthest_behind(lags)):
            return False
        self._replayed[name] = written[name]
        own = [each for each in segments if each.process == name]
        own.sort(key=lambda segment: (segments[segment].st_mtime_ns, segment))
        for process in Model(self._folder).processes:
            if process.reader.name == name + CALLS_SUFFIX and self._write_shortcut(process, own):
                del self._replayed[name]
        sizes = self._shortcut_sizes()
        for shortcut in shortcut_plan.surplus(sizes, self._keep * _MOST_FOR_SHORTCUTS):
            self._delete(shortcut.name, sizes[shortcut])
        return True

    def _write_shortcut(self, process: Process, oldest_first: list[Segment]) -> bool:
        """Gives whether it got any further."""
        reader = self._resumed(process)
        process.take_shortcut()
        start = reader.folded
        stride = shortcut_plan.next_stride(oldest_first, start.packets)
        self._replay(process, reader, self._time_after(reader, stride))
        end = reader.position
        shortcut = Shortcut(oldest_first[0].process, end.ticks, sum(end.packets))
        path = self._folder / shortcut.name
        if shortcut.packets <= sum(start.packets):
            return False
        data = encode_shortcut(process.checkpoint(), reader.header)
        is_new = not path.exists()
        replace_file(path, data)
        give_back(self._folder, -len(data) * is_new)
        return is_new

    def _shortcut_sizes(self) -> dict[Shortcut, int]:
        files = self._files()
        return {each: files[each.name].st_size for each in shortcuts_among(files)}

    def _delete(self, name: str, size: int) -> None:
        (self._folder / name).unlink()
        give_back(self._folder, size)

    def finish(self) -> None:
        """Processes that outlive the launcher could keep it busy for ever, so they get one step."""
        calls = [file.stem for file in self._folder.glob(f"*{CALLS_SUFFIX}")]
        while self.step() and all(map(self._has_ended, calls)):
            pass

    def _files(self) -> Files:
        files = {}
        for entry in os.scandir(self._folder):
            with suppress(FileNotFoundError):
                files[entry.name] = entry.stat()
        return files

    def _has_ended(self, process: str) -> bool:
        with suppress(UnreadableError):
            if process not in self._ended:
                if read_header(self._storage, process + CALLS_SUFFIX).running:
                    return False
                self._ended.add(process)
        return process in self._ended

    def _finished(self, names: list[str]) -> list[Segment]:
        segments = sorted({segment for segment in map(segment_named, names) if segment})
        finished = []
        for (process, _), group in groupby(segments, key=lambda segment: segment[:2]):
            *earlier, last = group
            finished += [*earlier, last] if self._has_ended(process) else earlier
        return finished

    def _compress(self) -> None:
        names = [entry.name for entry in os.scandir(self._folder)]
        self.pause_seconds = min(_SHORTEST_PAUSE + len(names) * _PAUSE_PER_FILE, 1)
        # A stream's last segment stays plain while its process runs, so the plain ones suffice.
        for segment in self._finished([name for name in names if name.endswith(SEGMENT_SUFFIX)]):
            give_back(self._folder, compress_segment(self._folder / segment.name))
        self._next_compression = time.monotonic() + self.pause_seconds

    def _oldest(self, files: Files) -> dict[str, list[Segment]]:
        """The segments to fold, by process."""
        stats = {
            segment: stat
            for segment in self._finished(list(files))
            if segment.stream != lib.NOTE_STREAM and segment.process not in self._too_small
            if (stat := files.get(segment.name + COMPRESSED_SUFFIX))
        }
        in_segments = sum(stat.st_size for stat in stats.values())
        if in_segments < 2 * self._keep * _LEAST_FOR_CALLS:
            return {}
        excess = sum(stat.st_size for stat in files.values()) - self._keep * _FOLDED_DOWN_TO
        excess = min(excess, in_segments - self._keep * _LEAST_FOR_CALLS, _MOST_FOLDED_AT_ONCE)
        oldest = defaultdict(list)
        for segment in sorted(stats, key=lambda segment: (stats[segment].st_mtime_ns, segment)):
            if excess > 0:
                oldest[segment.process].append(segment)
                excess -= stats[segment].st_size
        return oldest

    def _resumed(self, process: Process) -> Format2Reader:
        """Its reader, at the oldest call that is kept."""
        assert isinstance(process.reader, Format2Reader)
        process.stacks.symbols = self._symbols
        if checkpoint := process.reader.checkpoint():
            process.resume(checkpoint)
        return process.reader

    def _time_after(self, reader: Format2Reader, segments: list[Segment]) -> int:
        scout = open_reader(self._storage, reader.name)
        assert isinstance(scout, Format2Reader)
        return scout.time_after(segments)

    def _fold(self, process: Process, segments: list[Segment], marks: list[Moment]) -> bool:
        reader = self._resumed(process)
        until = self._time_after(reader, segments)
        until = shortcut_plan.fold_end(reader.shortcuts(), until, sum(reader.folded.packets))
        self._replay_with_snapshots(process, reader, until, marks)

        names = [each.name for each in reader.finished_segments(reader.position)]
        paths = [self._folder / (name + end) for name in names for end in ("", COMPRESSED_SUFFIX)]
        sizes = {path: path.stat().st_size for path in paths if path.exists()}
        data = encode(process.checkpoint(), reader.header)
        path = self._folder / checkpoint_name(reader.name)
        growth = len(data) - (path.stat().st_size if path.exists() else 0)
        if not reader.header.running and growth >= sum(sizes.values()):
            self._too_small.add(segments[0].process)
            return True
        replace_file(path, data, survives_power_loss=True)
        for each in sizes:
            each.unlink()
        give_back(self._folder, sum(sizes.values()) - growth)
        for shortcut, size in self._shortcut_sizes().items():
            if shortcut.process == segments[0].process and shortcut.ticks <= reader.position.ticks:
                self._delete(shortcut.name, size)
        return bool(sizes)

    def _replay_with_snapshots(
        self, process: Process, reader: Format2Reader, until: int, marks: list[Moment]
    ) -> None:
        first, spent = max(reader.folded.ticks, reader.header.start_ticks + 1), 0.0
        places = ((mark.ticks_in(reader), mark.key or "") for mark in marks)
        for ticks, key in sorted(place for place in places if first <= place[0] <= until):
            if spent < _SNAPSHOT_SECONDS or key.startswith(OUTSIDE):
                self._replay(process, reader, ticks)
                began = time.thread_time()
                if reader.position.ticks == ticks:
                    self._write_snapshot(process, key)
                spent += time.thread_time() - began
        self._replay(process, reader, until)

    def _replay(self, process: Process, reader: Format2Reader, until: int) -> None:
        process.take_shortcut(until)
        chunks = self._compressing_meanwhile(reader.chunks(until=until))
        for chunk in read_ahead(chunks) if self._reads_ahead else chunks:
            process.take(chunk)

    def _compressing_meanwhile(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            yield chunk
            if time.monotonic() > self._next_compression:
                self._compress()

    def _write_snapshot(self, process: Process, key: str) -> None:
        facts = {"start_ns": process.reader.start_ns}
        data = encode(Checkpoint(facts, snapshot_of(process.replay)), process.header)
        path = self._folder / snapshot_name(process.reader.name, key)
        if not path.exists():
            replace_file(path, data)
            give_back(self._folder, -len(data))

    def _limit_snapshots(self) -> None:
        """The oldest go first, and those of `clshim mark` last."""
        files = {name: s for name, s in self._files().items() if name.endswith(SNAPSHOT_SUFFIX)}
        excess = sum(stat.st_size for stat in files.values())
        excess -= int(max(self._keep * _MOST_FOR_SNAPSHOTS, _LEAST_SNAPSHOT_BYTES))
        for name in sorted(files, key=lambda name: (OUTSIDE in name, files[name].st_mtime_ns)):
            if excess > 0:
                self._delete(name, files[name].st_size)
                excess -= files[name].st_size
