"""Polls the running program: its process tree, host memory and exit statuses."""

import math
import time
from contextlib import suppress
from pathlib import Path

from clshim.capture.launch.roster import RosterWriter
from clshim.capture.monitor.compactor_process import CompactorProcess
from clshim.capture.monitor.exit_status import ExitStatuses
from clshim.capture.monitor.polling import SHORTEST_SECONDS, CpuBudget, PollSchedule
from clshim.capture.monitor.process_tree import Descendant, ProcessTree
from clshim.capture.monitor.sampler import Sampler
from clshim.trace.format.budget import DEFAULT_KEEP

# Each has its own share of a core, or a machine with many processes would starve the samples.
SCANS_SHARE, SAMPLES_SHARE = 0.02, 0.02
LONGEST_SCAN_SECONDS = 0.05  # a process that starts late must still be noticed soon


class RunMonitor:
    def __init__(self, folder: Path, keep: int = DEFAULT_KEEP) -> None:
        self._compactor = CompactorProcess(folder, keep)
        self.process_tree = ProcessTree(folder)
        self.roster = RosterWriter(folder)
        self.exit_statuses = ExitStatuses()
        self.sampler = Sampler(folder, self.exit_statuses)
        self._scans = PollSchedule(share_of_age=1 / 20, longest=LONGEST_SCAN_SECONDS)
        self._scan_budget, self._sample_budget = CpuBudget(SCANS_SHARE), CpuBudget(SAMPLES_SHARE)

    def poll(self) -> float:
        """Do what is due, and return the seconds until the next poll."""
        if time.monotonic() >= self._scan_budget.next_time and self._scans.is_due():
            with self._scan_budget.charged():
                self._scan()
                self._compactor.poll()
            if self.sampler.pids >= self.process_tree.pids:  # every process has called OpenCL
                self._scans.postpone(LONGEST_SCAN_SECONDS)
        if time.monotonic() >= self._next_sample():
            with self._sample_budget.charged():
                self.sampler.sample()
        next_scan = max(self._scans.next_time, self._scan_budget.next_time)
        return max(0.0, min(next_scan, self._next_sample()) - time.monotonic())

    def wait_for_descendants(self, seconds: float) -> tuple[bool, list[Descendant]]:
        """Give descendants a moment to end. Returns whether any run on, and which."""
        deadline = time.monotonic() + seconds
        while True:
            self._scan()
            descendants = self.process_tree.descendants()
            counted = [descendant for descendant in descendants if not descendant.is_daemon]
            # The roster's lock also shows what the scans missed, unless a daemon holds it.
            is_outlived = bool(counted) if descendants else self.roster.is_in_use()
            if not is_outlived or time.monotonic() > deadline:
                self._scan()  # for what happened since the last
                return is_outlived, counted
            self.sampler.sample()
            time.sleep(2 * SHORTEST_SECONDS)

    def close(self) -> None:
        self._compactor.close()
        self.sampler.close()
        self.roster.close()

    def _next_sample(self) -> float:
        return max(min(self.sampler.next_times(), default=math.inf), self._sample_budget.next_time)

    def _scan(self) -> None:
        self.sampler.discover()
        self.exit_statuses.collect()
        self.exit_statuses.expect(self.process_tree.pids)
        with suppress(OSError):
            self.process_tree.scan(recording=self.sampler.pids)
