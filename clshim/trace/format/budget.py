"""The file `budget`: what all processes of a trace may store, and what they have stored."""

import os
import struct
from pathlib import Path

from clshim.trace.format.segments import SEGMENT_SUFFIX

BUDGET_FILE = "budget"
DEFAULT_KEEP = 2 << 30
_LAYOUT = struct.Struct("<4q")  # struct budget in csrc/format.h: max_size, keep, taken, freed
_WORTH_COMPACTING = 1 << 20
_MOST_LEFT_WAITING, _WAITING_SHARE = 128 << 20, 1 / 16
_FREED = struct.Struct("<q")


def write_budget(folder: Path, max_size: int, keep: int = DEFAULT_KEEP) -> None:
    (folder / BUDGET_FILE).write_bytes(_LAYOUT.pack(max_size, keep, 0, 0))


def give_back(folder: Path, size: int) -> None:
    """Count bytes of segments as freed. The file is mapped, so it is changed in place."""
    with (folder / BUDGET_FILE).open("r+b", buffering=0) as file:
        os.lockf(file.fileno(), os.F_LOCK, 0)
        *_, freed = _LAYOUT.unpack(file.read(_LAYOUT.size).ljust(_LAYOUT.size, b"\0"))
        os.pwrite(file.fileno(), _FREED.pack(freed + size), _LAYOUT.size - _FREED.size)


def needs_compacting(folder: Path) -> bool:
    """Whether the processes have written enough to compress, or to come near `keep`."""
    _, keep, taken, _ = _read(folder)
    is_large = taken > min(_WORTH_COMPACTING, keep // 2)
    return is_large and any(folder.glob(f"*{SEGMENT_SUFFIX}*"))


def compacting_can_wait(folder: Path) -> bool:
    """Whether the trace is still far from both of its limits."""
    max_size, keep, taken, _ = _read(folder)
    return taken < min(_MOST_LEFT_WAITING, min(max_size, keep) * _WAITING_SHARE)


def _read(folder: Path) -> tuple[int, ...]:
    data = (folder / BUDGET_FILE).read_bytes()[: _LAYOUT.size]
    return _LAYOUT.unpack(data.ljust(_LAYOUT.size, b"\0"))
