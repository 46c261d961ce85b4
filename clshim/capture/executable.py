"""Finds a program's file, and tells from it what would keep the shim out."""

import os
import stat
import struct
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clshim.errors import ClshimError

NOT_RUNNABLE, NOT_FOUND = 126, 127
HEAD_BYTES = 4096  # holds the program headers and the name of the dynamic linker
ELF_64 = 2
PT_INTERP = 3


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
    return b"\0" not in _head(path)


def find_obstacle(path: str, name: str) -> Obstacle | None:
    head, ours = _head(path), _own_head()
    if not head.startswith(b"\x7fELF") or len(head) < 64:
        return None
    if head[4] != ELF_64:
        return Obstacle(f"{name} is a 32-bit program, and the shim is 64-bit.", rejects_shim=True)
    if head[18:20] != ours[18:20]:
        return Obstacle(f"{name} is built for another kind of processor.", rejects_shim=True)
    linker = _dynamic_linker(head)
    if linker is None and b"ld-linux" not in Path(path).resolve().name.encode(errors="replace"):
        return Obstacle(f"{name} is statically linked, so the shim cannot be loaded into it.")
    if linker and (b"ld-musl" in linker) != (b"ld-musl" in ours):
        return Obstacle(f"{name} uses another C library than the shim.", rejects_shim=True)
    if _gains_privileges(path):
        return Obstacle(f"{name} is setuid, setgid or has capabilities, so it ignores LD_PRELOAD.")
    return None


def _head(path: str) -> bytes:
    try:
        if not Path(path).is_file():  # opening a FIFO would hang
            return b""
        with Path(path).open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError:
        return b""


@cache
def _own_head() -> bytes:
    return _head(sys.executable)


def _dynamic_linker(head: bytes) -> bytes | None:
    """None where the program has none; empty where its name lies beyond the head."""
    table, entry_size, entries = struct.unpack_from("=32xQ14xHH", head)
    try:
        for index in range(entries):
            kind, offset, size = struct.unpack_from("=I4xQ16xQ", head, table + index * entry_size)
            if kind == PT_INTERP:
                return head[offset : offset + size]
    except (struct.error, OverflowError):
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
