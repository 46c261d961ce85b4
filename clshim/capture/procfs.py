"""What /proc tells of a process. Everything here raises OSError once the process has gone."""

import os
import re
from pathlib import Path

ANONYMOUS_OR_SWAPPED = re.compile(rb"\n(?:RssAnon|VmSwap):\s*(\d+) kB")
STATE, PARENT, FOREGROUND_GROUP = 0, 1, 5


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208 (slower)


def read(pid: int, name: str) -> bytes:
    return Path(f"/proc/{pid}/{name}").read_bytes()


def parent(pid: int) -> int:
    return int(_stat(pid)[PARENT])


def is_running(pid: int) -> bool:
    try:
        return _stat(pid)[STATE] not in b"ZX"
    except OSError:
        return False


def leads_foreground_job() -> bool:
    return int(_stat(os.getpid())[FOREGROUND_GROUP]) == os.getpid()


def pending_signals(pid: int) -> set[int]:
    return _signals(pid, b"ShdPnd")


def ignored_signals(pid: int) -> set[int]:
    return _signals(pid, b"SigIgn")


def host_memory(status: bytes) -> int:
    """Pages backed by a file are left out, or the trace would count itself."""
    sizes = ANONYMOUS_OR_SWAPPED.findall(status)
    if not sizes:
        raise ProcessLookupError("the process has given up its memory")
    return sum(map(int, sizes)) * 1024


def _signals(pid: int, field: bytes) -> set[int]:
    found = re.search(rb"\n%b:\s*(\w+)" % field, read(pid, "status"))
    if not found:
        raise OSError("this kernel does not show signals")
    mask = int(found[1], 16)
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def _stat(pid: int) -> list[bytes]:
    """The fields that follow the name, which may itself hold spaces and brackets."""
    fields = read(pid, "stat").rpartition(b")")[2].split()
    if not fields:
        raise ProcessLookupError(pid)
    return fields
