"""Samples the memory and the threads of every process that is recording calls."""

import os
import re
import time
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path

from clshim import procfs
from clshim.capture.monitor.device.sampler_process import DeviceSamplerProcess
from clshim.capture.monitor.exit_status import ExitStatuses
from clshim.capture.monitor.polling import LevelBackOff, PollSchedule
from clshim.trace.format.memory import MEMORY_SUFFIX, ROW, pack_row

CALLS_FILE = re.compile(r"(\d+)-\d+\.calls")
MAPPING_TIMEOUT_SECONDS = 1.0  # for a process to map the file that it has just made
THREADS_SECONDS = 0.75  # between two looks at them; a hang lasts longer than two


class ProcessSampler:
    """Writes the samples of one process, from its first OpenCL call until it ends or execs."""

    def __init__(self, pid: int, calls: Path, exit_statuses: ExitStatuses) -> None:
        self.pid = pid
        self.schedule = PollSchedule(share_of_age=1 / 500)
        self.calls = calls
        self.threads: tuple[list[int], bool] | None = None  # as procfs.threads last gave them
        self._threads_due = time.monotonic() + THREADS_SECONDS
        self._exit_statuses = exit_statuses
        self._files: ExitStack | None = None
        self._back_off = LevelBackOff(self.schedule)
        self._latest_size = 0

    @property
    def is_attached(self) -> bool:
        return self._files is not None

    def sample(self) -> None:
        """Raises OSError when there will be no more samples."""
        if not self._files and not self._attach():
            return
        size = procfs.host_memory(os.pread(self._status.fileno(), 1 << 16, 0))
        is_due = time.monotonic() >= self._threads_due
        threads = procfs.threads(self.pid) if is_due else None
        if not os.pread(self._maps.fileno(), 1, 0):  # it stays bound to the memory before an exec
            raise ProcessLookupError(self.pid)
        # Not so on every kernel, and a sample of the next program would read as memory freed.
        if size < self._latest_size // 2 and not self._has_calls_mapped():
            raise ProcessLookupError(self.pid)
        self._latest_size = size
        if threads:  # taken before the look at its maps, so not while it was ending
            self.threads, self._threads_due = threads, time.monotonic() + THREADS_SECONDS
        written = self._output.write(pack_row(time.monotonic_ns(), size))
        if written < ROW.size:  # out of room: half a row would read as damage
            self._output.truncate(self._output.tell() - written)
            raise OSError("no room for more samples")
        self._back_off.observe(size)

    def close(self) -> None:
        if self._files:
            with suppress(OSError):
                self._files.close()

    def _has_calls_mapped(self) -> bool:
        self._maps.seek(0)
        return f"/{self.calls.name}".encode() in self._maps.read()

    def _attach(self) -> bool:
        """The pid may be another namespace's, so believe it only if it has the file mapped."""
        with ExitStack() as files:
            self._maps = files.enter_context(FileIO(f"/proc/{self.pid}/maps"))
            if not self._has_calls_mapped():
                if self.schedule.age > MAPPING_TIMEOUT_SECONDS:
                    raise ProcessLookupError(self.pid)
                return False
            self._exit_statuses.follow(self.calls.name, self.pid)
            self._status = files.enter_context(FileIO(f"/proc/{self.pid}/status"))
            self._output = files.enter_context(FileIO(self.calls.with_suffix(MEMORY_SUFFIX), "x"))
            self._files = files.pop_all()
        return True


class Sampler:
    def __init__(self, folder: Path, exit_statuses: ExitStatuses) -> None:
        self.folder = folder
        self._exit_statuses = exit_statuses
        self.calls_files: set[str] = set()
        self.threads: dict[str, tuple[list[int], bool]] = {}  # by the names of the files
        self._processes: list[ProcessSampler] = []
        self._device_sampler = DeviceSamplerProcess()

    @property
    def pids(self) -> set[int]:
        return {process.pid for process in self._processes}

    def next_times(self) -> list[float]:
        return [process.schedule.next_time for process in self._processes]

    def discover(self) -> None:
        with suppress(OSError):
            for file in self.folder.iterdir():
                if file.name not in self.calls_files and (match := CALLS_FILE.fullmatch(file.name)):
                    self.calls_files.add(file.name)
                    self._exit_statuses.follow_if_expected(file.name, int(match[1]))
                    self._processes.append(ProcessSampler(int(match[1]), file, self._exit_statuses))

    def sample(self) -> None:
        for process in [process for process in self._processes if process.schedule.is_due()]:
            try:
                was_attached = process.is_attached
                process.sample()
                if process.is_attached and not was_attached:
                    self._device_sampler.follow(process.pid, process.calls)
                if process.threads:
                    self.threads[process.calls.name] = process.threads
            except OSError:
                process.close()
                self._processes.remove(process)

    def close(self) -> None:
        self._device_sampler.close()
        for process in self._processes:
            process.close()
