"""Keeps an eye on the running program, at a cost that the program does not feel."""

import time
from contextlib import suppress
from pathlib import Path

from clshim.capture.deaths import Deaths
from clshim.capture.family import Family
from clshim.capture.pace import SHORTEST_SECONDS, Pace
from clshim.capture.pager import Pager
from clshim.capture.sampler import Sampler

MOST_OF_A_CORE = 0.03
CREDIT_SECONDS = 0.25  # the span that the share is taken over, so that a short burst is allowed
LONGEST_SURVEY_SECONDS = 0.05  # a process that starts late must still be noticed soon


class Observer:
    def __init__(self, folder: Path) -> None:
        self.family = Family(folder)
        self.deaths = Deaths()
        self.sampler = Sampler(folder, self.deaths)
        self._pager = Pager()
        self._surveys = Pace(share_of_age=1 / 20, longest=LONGEST_SURVEY_SECONDS)
        self._cpu_seconds = time.process_time()
        self._paid_until = self._next_watch = 0.0

    def look(self) -> float:
        """Do what is due, and return the seconds until the next look."""
        if time.monotonic() >= self._next_watch:
            self._watch()
        before = time.process_time()
        pause = self._pager.prepare(self.sampler.growing_files)
        self._cpu_seconds += time.process_time() - before  # work taken off the program is no cost
        return max(0.0, min(pause, self._next_watch - time.monotonic()))

    def linger(self, seconds: float) -> list[int]:
        """Give the last descendants a moment to end, and return those that did not."""
        deadline = time.monotonic() + seconds
        while True:
            self._survey()
            running = self.family.running()
            if not running or time.monotonic() > deadline:
                self._survey()  # for what happened since the last
                return running
            self.sampler.sample()
            time.sleep(2 * SHORTEST_SECONDS)

    def close(self) -> None:
        self.sampler.close()

    def _watch(self) -> None:
        if self._surveys.is_due():
            self._survey()
        self.sampler.sample()
        wanted = min([self._surveys.next_time, *self.sampler.next_times()])
        self._next_watch = max(wanted, self._next_affordable_time())

    def _next_affordable_time(self) -> float:
        before, self._cpu_seconds = self._cpu_seconds, time.process_time()
        self._paid_until = max(self._paid_until, time.monotonic() - CREDIT_SECONDS)
        self._paid_until += (self._cpu_seconds - before) / MOST_OF_A_CORE
        return self._paid_until

    def _survey(self) -> None:
        self.sampler.discover()
        self.deaths.collect()
        with suppress(OSError):
            self.family.survey(recording=self.sampler.pids)
