"""Where a trace's files are kept."""

import os
import stat
from pathlib import Path
from typing import BinaryIO, Protocol

from clshim.errors import ClshimError

DRAFT_SUFFIX = ".part"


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
        ranks = [f"{folder.name}/" for folder in self.path.glob("rank-*") if folder.is_dir()]
        return sorted(name for folder in ["", *ranks] for name in self._files_in(folder))

    def _files_in(self, folder: str) -> list[str]:
        """A long trace has thousands, and this needs no system call for each."""
        try:
            return [folder + each.name for each in os.scandir(self.path / folder) if each.is_file()]
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []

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
        if any(name.endswith(("run.json", "run.fields", ".calls")) for name in folder.names()):
            return folder
    except OSError as error:
        raise ClshimError(f"cannot read {path}: {error.strerror}") from error
    raise ClshimError(f"{path} is not a clshim trace")


def replace_file(path: Path, data: bytes, survives_power_loss: bool = False) -> None:
    """A reader finds the old file or all of the new one, even if this process is killed."""
    draft = path.with_name(path.name + DRAFT_SUFFIX)
    try:
        with draft.open("wb") as file:
            file.write(data)
            if survives_power_loss:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
