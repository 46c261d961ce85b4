"""The temporary folder that a process records itself into, kept within a cap."""

import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clshim.errors import ClshimError
from clshim.trace.format.budget import give_back, write_budget

MOST_BYTES = 10 << 30
SHARE_OF_FREE_SPACE = 1 / 4
KEEP_BYTES = 16 << 20  # makes segments small, so that little stays between blocks


class Scratch:
    """A forked child's lies within its parent's, since a child often leaves without tidying up.

    It shares the parent's cap too, because the shim keeps the budget mapped across a fork.
    """

    def __init__(self, parents: "Scratch | None") -> None:
        from multiprocessing.util import Finalize  # unlike atexit, it runs in one worker only

        within = parents if parents and parents.path.is_dir() else None
        try:
            made = tempfile.mkdtemp(prefix="clshim-", dir=within.path if within else None)
            self.path: Path = Path(made).absolute()
            Finalize(None, shutil.rmtree, (self.path, True), exitpriority=0)
            self._top: Path = within._top if within else self.path
            room = int(shutil.disk_usage(self.path).free * SHARE_OF_FREE_SPACE)
            self.cap: int = within.cap if within else min(room or MOST_BYTES, MOST_BYTES)
            if not within:
                write_budget(self.path, self.cap, keep=min(self.cap, KEEP_BYTES))
        except OSError as error:
            raise ClshimError(f"cannot make a temporary folder ({error}): set TMPDIR") from error

    def free(self, segments: Iterable[str]) -> None:
        """Delete segments that have been read."""
        for segment in map(self.path.joinpath, segments):
            with suppress(OSError):
                size = segment.stat().st_size
                segment.unlink()
                give_back(self._top, size)
