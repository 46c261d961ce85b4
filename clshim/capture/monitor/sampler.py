"""Samples the host memory of every process that is recording calls."""

import os
import re
import time
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path

from clshim.capture import procfs
from clshim.capture.monitor.exit_status import Deaths
from clshim.capture.monitor.polling import Pace
from clshim.trace.format.memory import MEMORY_SUFFIX, ROW, pack_row

CALLS_FILE = re.compile(r"(\d+)-\d+\.calls")
PATIENCE_SECONDS = 1.0  # for a process to map the file that it has just made
LEVEL_BYTES = 256 << 10  # a smaller change is not worth a closer look
LEVEL_SHARE, LONGEST_LEVEL_SECONDS = 1 / 4, 0.05  # of the time for which memory has been level


class Probe:
    """Writes the samples of one process, from its first OpenCL call until it ends or execs."""

    def __init__(self, pid: int, calls: Path, deaths: Deaths) -> None:
        self.pid = pid
        self.pace = Pace(share_of_age=1 / 500)
        self.calls = calls
        self._deaths = deaths
        self._files: ExitStack | None = None
        self._level, self._level_since = 0, time.monotonic()

    def sample(self) -> None:
        """Raises OSError when there will be no more samples."""
        if not self._files and not self._attach():
            return
        size = procfs.host_memory(os.pread(self._status.fileno(), 1 << 16, 0))
        if not os.pread(self._maps.fileno(), 1, 0):  # it stays bound to the memory before an exec
            raise ProcessLookupError(self.pid)
        written = self._output.write(pack_row(time.monotonic_ns(), size))
        if written < ROW.size:  # out of room: half a row would read as damage
            self._output.truncate(self._output.tell() - written)
            raise OSError("no room for more samples")
        self._rest_while_level(size)

    def close(self) -> None:
        if self._files:
            with suppress(OSError):
                self._files.close()

    def _rest_while_level(self, size: int) -> None:
        """Where cores are few, each of our wake-ups delays one of the program's threads."""
        now = time.monotonic()
        if abs(size - self._level) >= LEVEL_BYTES:
            self._level, self._level_since = size, now
        self.pace.put_off(min((now - self._level_since) * LEVEL_SHARE, LONGEST_LEVEL_SECONDS))

    def _attach(self) -> bool:
        """The pid may be another namespace's, so believe it only if it has the file mapped."""
        with ExitStack() as files:
            self._maps = files.enter_context(FileIO(f"/proc/{self.pid}/maps"))
            if f"/{self.calls.name}".encode() not in self._maps.read():
                if self.pace.age > PATIENCE_SECONDS:
                    raise ProcessLookupError(self.pid)
                return False
            self._deaths.follow(self.calls.name, self.pid)
            self._status = files.enter_context(FileIO(f"/proc/{self.pid}/status"))
            self._output = files.enter_context(FileIO(self.calls.with_suffix(MEMORY_SUFFIX), "x"))
            self._files = files.pop_all()
        return True


class Sampler:
    def __init__(self, folder: Path, deaths: Deaths) -> None:
        self.folder = folder
        self._deaths = deaths
        self.calls_files: set[str] = set()
        self._probes: list[Probe] = []

    @property
    def pids(self) -> set[int]:
        return {probe.pid for probe in self._probes}

    @property
    def growing_files(self) -> list[Path]:
        return [probe.calls for probe in self._probes]

    def next_times(self) -> list[float]:
        return [probe.pace.next_time for probe in self._probes]

    def discover(self) -> None:
        with suppress(OSError):
            for file in self.folder.iterdir():
                if file.name not in self.calls_files and (match := CALLS_FILE.fullmatch(file.name)):
                    self.calls_files.add(file.name)
                    self._deaths.follow_if_expected(file.name, int(match[1]))
                    self._probes.append(Probe(int(match[1]), file, self._deaths))

    def sample(self) -> None:
        for probe in [probe for probe in self._probes if probe.pace.is_due()]:
            try:
                probe.sample()
            except OSError:
                probe.close()
                self._probes.remove(probe)

    def close(self) -> None:
        for probe in self._probes:
            probe.close()
