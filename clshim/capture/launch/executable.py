"""Finds a program's file, and tells from it what would keep the shim out."""

import os
import re
import stat
import struct
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clshim.errors import ClshimError

NOT_RUNNABLE, NOT_FOUND = 126, 127
HEAD_BYTES = 16 << 10  # holds the program headers, or a wrapper script
ELF_64 = 2
PT_DYNAMIC, PT_INTERP = 2, 3
DT_RPATH, DT_RUNPATH = 15, 29


class StartError(ClshimError):
    """The program is missing or cannot run. `status` is what a shell would exit with."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Obstacle(NamedTuple):
    reason: str
    rejects_shim: bool = False  # its dynamic linker would complain of the shim, or give up


def find_program(name: str) -> str:
    """Search as a shell does. A file that cannot run is returned, for exec to say why."""
    if "/" in name:
        return name
    places = [Path(folder, name) for folder in os.get_exec_path()]
    files = [place for place in places if os.access(place, os.F_OK) and not place.is_dir()]
    runnable = [file for file in files if os.access(file, os.X_OK)]
    if not files:
        hint = f" (did you mean ./{name}?)" if name and os.access(name, os.X_OK) else ""
        raise StartError(f"{name}: command not found{hint}", NOT_FOUND)
    return str((runnable or files)[0])


def is_text(path: str) -> bool:
    return b"\0" not in read_head(path)


def find_obstacle(path: str, name: str) -> Obstacle | None:
    head, ours = read_head(path), _own_head()
    if not head.startswith(b"\x7fELF") or len(head) < 64:
        return None
    if head[4] != ELF_64:
        return Obstacle(f"{name} is a 32-bit program, and the shim is 64-bit.", rejects_shim=True)
    if head[18:20] != ours[18:20]:
        return Obstacle(f"{name} is built for another kind of processor.", rejects_shim=True)
    linker = _segment(path, PT_INTERP)
    if linker is None and not _is_glibc_linker(path):
        return Obstacle(f"{name} is statically linked, so the shim cannot be loaded into it.")
    if linker and (b"ld-musl" in linker) != (b"ld-musl" in ours):
        return Obstacle(f"{name} uses another C library than the shim.", rejects_shim=True)
    if _gains_privileges(path):
        return Obstacle(f"{name} is setuid, setgid or has capabilities, so it ignores LD_PRELOAD.")
    return None


def brings_own_linker(path: str) -> bool:
    linker = _glibc_linker(path)
    return bool(linker) and linker != _glibc_linker(sys.executable)


def library_lister(path: str, arguments: list[str]) -> list[str] | None:
    """A command that loads the program without running it, if its C library may not be ours."""
    if _is_glibc_linker(path) and arguments:
        return [path, "--list", *arguments]
    linker = _glibc_linker(path)
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    has_other_libc = any(os.access(Path(folder, "libc.so.6"), os.F_OK) for folder in folders)
    if linker and (has_other_libc or brings_own_linker(path) or _has_run_path(path)):
        return [linker, "--list", os.path.realpath(path)]
    return None


def _glibc_linker(path: str) -> str | None:
    linker = os.fsdecode((_segment(path, PT_INTERP) or b"").partition(b"\0")[0])
    return os.path.realpath(linker) if linker and _is_glibc_linker(linker) else None


def _is_glibc_linker(path: str) -> bool:
    names = (Path(path).name, Path(os.path.realpath(path)).name)
    return any(re.match(r"ld-linux|ld-2\.\d+\.so|ld(64)?\.so", name) for name in names)


def _has_run_path(path: str) -> bool:
    entries = _segment(path, PT_DYNAMIC) or b""
    tags = struct.iter_unpack("=q8x", entries[: len(entries) // 16 * 16])
    return any(tag in (DT_RPATH, DT_RUNPATH) for (tag,) in tags)


def read_head(path: str) -> bytes:
    try:
        if not Path(path).is_file():  # opening a FIFO would hang
            return b""
        with Path(path).open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError:
        return b""


@cache
def _own_head() -> bytes:
    return read_head(sys.executable)


def _segment(path: str, wanted: int) -> bytes | None:
    """None where there is none, as in all but 64-bit ELF files; empty where it cannot be read."""
    head = read_head(path)
    if not head.startswith(b"\x7fELF" + bytes([ELF_64])):
        return None
    try:
        table, entry_size, entries = struct.unpack_from("=32xQ14xHH", head)
        for index in range(entries):
            kind, offset, size = struct.unpack_from("=I4xQ16xQ", head, table + index * entry_size)
            if kind == wanted:
                with Path(path).open("rb") as file:
                    return os.pread(file.fileno(), min(size, HEAD_BYTES), offset)
    except (struct.error, OverflowError, OSError):
        return b""
    return None


def _gains_privileges(path: str) -> bool:
    try:
        status = Path(path).stat()
        return bool(
            (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid())
            or (status.st_mode & stat.S_ISGID and status.st_gid != os.getgid())
            or (os.getuid() != 0 and "security.capability" in os.listxattr(path))
        )
    except OSError:
        return False
