"""How often to look at a process: closely while it is young, and then less and less."""

import time

SHORTEST_SECONDS = 0.005
LONGEST_SECONDS = 1.0


class Pace:
    def __init__(self, share_of_age: float, longest: float = LONGEST_SECONDS) -> None:
        self._share_of_age = share_of_age
        self._longest = longest
        self._born = self.next_time = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self._born

    def is_due(self) -> bool:
        """A yes also sets the next time."""
        now = time.monotonic()
        if now < self.next_time:
            return False
        interval = (now - self._born) * self._share_of_age
        self.next_time = now + min(max(interval, SHORTEST_SECONDS), self._longest)
        return True
