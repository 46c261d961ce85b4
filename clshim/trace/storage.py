"""Where a trace's files are kept."""

import stat
from pathlib import Path
from typing import BinaryIO, Protocol

from clshim.errors import ClshimError


class Storage(Protocol):
    """A trace's files, by their paths within it, such as `rank-0/4242-0.calls`."""

    path: Path

    def names(self) -> list[str]: ...

    def size(self, name: str) -> int: ...

    def open(self, name: str) -> BinaryIO:
        """Open a file to read and seek forward in. A damaged one may end early."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        found = [*self.path.glob("*"), *self.path.glob("rank-*/*")]
        return sorted(str(file.relative_to(self.path)) for file in found if file.is_file())

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size

    def open(self, name: str) -> BinaryIO:
        return (self.path / name).open("rb", buffering=0)


def open_storage(path: Path) -> Storage:
    """Open a trace's folder or pack."""
    try:
        if stat.S_ISREG(path.stat().st_mode):
            from clshim.trace.pack.archive import Pack  # NumPy and zstd would slow the launcher

            return Pack(path)
        folder = Folder(path)
        if any(name.endswith(("run.json", ".calls")) for name in folder.names()):
            return folder
    except OSError as error:
        raise ClshimError(f"cannot read {path}: {error.strerror}") from error
    raise ClshimError(f"{path} is not a clshim trace")
