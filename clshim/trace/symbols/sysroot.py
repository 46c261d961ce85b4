"""--sysroot: a folder with copies of the files of the machine on which a trace was recorded."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

_root: Path | None = None


def set_sysroot(folder: Path | None) -> None:
    """For the whole process, as in GDB."""
    global _root
    _root = folder


def in_sysroot(path: str | Path) -> Path | None:
    """The file's copy at the same path under the sysroot, if there is one."""
    copy = _root / str(path).lstrip("/") if _root else None
    return copy if copy and copy.is_file() else None


def other_candidates(path: str, build_id: str) -> Iterator[Path]:
    """The sysroot's files that may have this build id, the likeliest first."""
    if not _root or not build_id:
        return
    for index in _root / "usr/lib/debug/.build-id", _root / ".build-id":
        yield from (index / build_id[:2] / f"{build_id[2:]}{ending}" for ending in ("", ".debug"))
    yield from sorted(_binaries(_root), key=lambda each: each.name != Path(path).name)


@cache
def _binaries(root: Path) -> list[Path]:
    return [path for path in root.rglob("*") if _is_elf(path)]


def _is_elf(path: Path) -> bool:
    try:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False
