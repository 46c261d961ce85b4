"""The temporary folder that a process records itself into, kept within a cap."""

import ctypes
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from clshim.capture.launch.folder import BUDGET_FILE
from clshim.errors import ClshimError

MOST_BYTES = 10 << 30
SHARE_OF_FREE_SPACE = 1 / 4
STEP_BYTES = 4 << 20  # freed at a time; the first step has the file's header, and stays
PUNCH_HOLE = 0x3  # FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE


class Scratch:
    """A forked child's lies within its parent's, since a child often leaves without tidying up.

    It shares the parent's cap too, because the shim keeps the budget mapped across a fork.
    """

    def __init__(self, parents: "Scratch | None") -> None:
        from multiprocessing.util import Finalize  # unlike atexit, it runs in one worker only

        within = parents if parents and parents.path.is_dir() else None
        self._freed_up_to = STEP_BYTES
        try:
            made = tempfile.mkdtemp(prefix="clshim-", dir=within.path if within else None)
            self.path: Path = Path(made).absolute()
            Finalize(None, shutil.rmtree, (self.path, True), exitpriority=0)
            self._top: Path = within._top if within else self.path
            room = int(shutil.disk_usage(self.path).free * SHARE_OF_FREE_SPACE)
            self.cap: int = within.cap if within else min(room or MOST_BYTES, MOST_BYTES)
            self._renew_budget()
        except OSError as error:
            raise ClshimError(f"cannot make a temporary folder ({error}): set TMPDIR") from error

    def free(self, file: Path, bytes_read: int) -> None:
        """Give back the disk space of records that have been read, where the file system can."""
        end = bytes_read // STEP_BYTES * STEP_BYTES
        if end > self._freed_up_to:
            with suppress(OSError), file.open("r+b") as opened:
                span = map(ctypes.c_int64, (self._freed_up_to, end - self._freed_up_to))
                ctypes.CDLL(None).fallocate(opened.fileno(), PUNCH_HOLE, *span)
                self._freed_up_to = end
                self._renew_budget()

    def _renew_budget(self) -> None:
        left = self.cap
        for folder, _, names in os.walk(self._top):
            for name in names:
                with suppress(FileNotFoundError):  # a child may be tidying up
                    left -= Path(folder, name).stat().st_blocks * 512
        (self._top / BUDGET_FILE).touch()
        with (self._top / BUDGET_FILE).open("r+b") as budget:  # never truncated: it is mapped
            budget.write(max(left, 0).to_bytes(8, "little"))
