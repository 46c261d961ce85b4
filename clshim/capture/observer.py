"""Keeps an eye on the running program, at a cost that the program does not feel."""

import time
from contextlib import suppress
from pathlib import Path

from clshim.capture.family import Family
from clshim.capture.pace import SHORTEST_SECONDS, Pace
from clshim.capture.sampler import Sampler

MOST_OF_A_CORE = 0.05
LONGEST_SURVEY_SECONDS = 0.05  # a process that starts late must still be noticed soon


class Observer:
    def __init__(self, folder: Path) -> None:
        self.family = Family(folder)
        self.sampler = Sampler(folder)
        self._surveys = Pace(share_of_age=1 / 20, longest=LONGEST_SURVEY_SECONDS)

    def look(self) -> float:
        """Do what is due, and return the seconds until the next look."""
        started = time.process_time()
        if self._surveys.is_due():
            self._survey()
        self.sampler.sample()
        cost = time.process_time() - started
        next_time = min([self._surveys.next_time, *self.sampler.next_times()])
        return max(next_time - time.monotonic(), cost / MOST_OF_A_CORE)

    def linger(self, seconds: float) -> list[int]:
        """Give the last descendants a moment to end, and return those that did not."""
        deadline = time.monotonic() + seconds
        while True:
            self._survey()
            running = self.family.running()
            if not running or time.monotonic() > deadline:
                self.sampler.discover()
                return running
            self.sampler.sample()
            time.sleep(2 * SHORTEST_SECONDS)

    def close(self) -> None:
        self.sampler.close()

    def _survey(self) -> None:
        self.sampler.discover()
        with suppress(OSError):
            self.family.survey(recording=self.sampler.pids)
