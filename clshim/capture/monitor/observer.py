"""Keeps an eye on the running program, at a cost that the program does not feel."""

import math
import time
from contextlib import suppress
from pathlib import Path

from clshim.capture.launch.roster import Account
from clshim.capture.monitor.exit_status import Deaths
from clshim.capture.monitor.polling import SHORTEST_SECONDS, Allowance, Pace
from clshim.capture.monitor.prefault import Pager
from clshim.capture.monitor.process_tree import Family, Survivor
from clshim.capture.monitor.sampler import Sampler

# Each has its own share of a core, or a machine with many processes would starve the samples.
SURVEYS_SHARE, SAMPLES_SHARE = 0.02, 0.02
LONGEST_SURVEY_SECONDS = 0.05  # a process that starts late must still be noticed soon


class Observer:
    def __init__(self, folder: Path) -> None:
        self.family = Family(folder)
        self.account = Account(folder)
        self.deaths = Deaths()
        self.sampler = Sampler(folder, self.deaths)
        self._pager = Pager()
        self._surveys = Pace(share_of_age=1 / 20, longest=LONGEST_SURVEY_SECONDS)
        self._for_surveys, self._for_samples = Allowance(SURVEYS_SHARE), Allowance(SAMPLES_SHARE)

    def look(self) -> float:
        """Do what is due, and return the seconds until the next look."""
        if time.monotonic() >= self._for_surveys.next_time and self._surveys.is_due():
            with self._for_surveys.charged():
                self._survey()
            if self.sampler.pids >= self.family.pids:  # nobody is about to make a first call
                self._surveys.put_off(LONGEST_SURVEY_SECONDS)
        if time.monotonic() >= self._next_sample():
            with self._for_samples.charged():
                self.sampler.sample()
        pause = self._pager.prepare(self.sampler.growing_files)
        next_survey = max(self._surveys.next_time, self._for_surveys.next_time)
        return max(0.0, min(pause, min(next_survey, self._next_sample()) - time.monotonic()))

    def linger(self, seconds: float) -> tuple[bool, list[Survivor]]:
        """Give the last descendants a moment to end. Says if any did not, and which we know."""
        deadline = time.monotonic() + seconds
        while True:
            self._survey()
            survivors = self.family.survivors()
            counted = [survivor for survivor in survivors if not survivor.is_idler]
            # The roster's lock also shows those that we lost sight of, unless an idler holds it.
            is_outlived = bool(counted) if survivors else self.account.is_in_use()
            if not is_outlived or time.monotonic() > deadline:
                self._survey()  # for what happened since the last
                return is_outlived, counted
            self.sampler.sample()
            time.sleep(2 * SHORTEST_SECONDS)

    def close(self) -> None:
        self.sampler.close()
        self.account.close()

    def _next_sample(self) -> float:
        return max(min(self.sampler.next_times(), default=math.inf), self._for_samples.next_time)

    def _survey(self) -> None:
        self.sampler.discover()
        self.deaths.collect()
        self.deaths.expect(self.family.pids)
        with suppress(OSError):
            self.family.survey(recording=self.sampler.pids)
