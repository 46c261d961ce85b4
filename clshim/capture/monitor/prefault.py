"""Has the kernel clear a fast-growing file's next pages on our core, and not on the program's.

The shim allocates a long file well ahead of what it writes. Clearing those pages can cost more than
all else that it adds to a call, above all in a virtual machine.
"""

import mmap
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

MADV_POPULATE_READ = 22
STEP_BYTES = 2 << 20
LEAST_FILE_BYTES = 4 * STEP_BYTES
MOST_BEHIND_BYTES = 12 * STEP_BYTES  # any further back, the program is about to get there first
STEPS_PER_TURN = 4
BUSY_SECONDS = 0.02  # a file that grew this lately will soon grow again
PAUSE_SECONDS = 0.002


class Prefaulter:
    def __init__(self) -> None:
        self._prepared: dict[Path, int] = {}
        self._busy_until = 0.0
        self._has_spare_core = len(os.sched_getaffinity(0)) > 1

    def prepare(self, files: Iterable[Path]) -> float:
        """Do a little of the work, and return the seconds that the next turn can wait."""
        is_behind = False
        for path in files if self._has_spare_core else ():
            with suppress(OSError, ValueError):
                is_behind |= self._prepare(path)
        if is_behind:
            return 0.0
        return PAUSE_SECONDS if time.monotonic() < self._busy_until else float("inf")

    def _prepare(self, path: Path) -> bool:
        size = path.stat().st_size // STEP_BYTES * STEP_BYTES
        start = max(self._prepared.get(path, LEAST_FILE_BYTES), size - MOST_BEHIND_BYTES)
        end = min(size, start + STEPS_PER_TURN * STEP_BYTES)
        if start >= end:
            return False
        self._prepared[path] = end
        self._busy_until = time.monotonic() + BUSY_SECONDS
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), end - start, prot=mmap.PROT_READ, offset=start) as pages,
        ):
            pages.madvise(mmap.MADV_HUGEPAGE)
            pages.madvise(MADV_POPULATE_READ)
        return end < size
