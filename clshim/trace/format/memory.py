"""PID-N.memory: samples of a process's host memory (anonymous and swapped), taken from outside."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from clshim.trace.storage import Storage

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MEMORY_SUFFIX = ".memory"
ROW = struct.Struct("<QQQ")  # CLOCK_MONOTONIC in nanoseconds, bytes, check
MAX_ROWS = 1 << 22  # 48 days at one a second; a longer run's samples are thinned
ROWS_PER_READ = 1 << 18


def pack_row(monotonic_ns: int, size: int) -> bytes:
    return ROW.pack(monotonic_ns, size, _check(monotonic_ns, size))


def read_memory(storage: Storage, name: str) -> tuple[NDArray[np.void], bool]:
    """The sound samples in order (`monotonic_ns`, `bytes`), and whether any was damaged."""
    import numpy as np  # not at the top: the launcher imports this module

    size = storage.size(name)
    stride = max(-(-(size // ROW.size) // MAX_ROWS), 1)
    kept, sound, latest = [np.empty((0, 3), "<u8")], 0, np.uint64(0)
    with storage.open(name) as file:
        for start in range(0, size, ROWS_PER_READ * ROW.size):
            content = file.read(min(size - start, ROWS_PER_READ * ROW.size))
            rows = np.frombuffer(content, "<u8", len(content) // ROW.size * 3).reshape(-1, 3)
            times, sizes, checks = rows.T
            rows = rows[(checks == _check(times, sizes)) & ((times | sizes) < np.uint64(1 << 63))]
            rows = rows[rows[:, 0] == np.maximum(np.maximum.accumulate(rows[:, 0]), latest)]
            if not len(rows):
                break
            sound, latest = sound + len(rows), rows[-1, 0]
            chosen = np.zeros(len(rows), bool)
            chosen[::stride] = chosen[-1] = chosen[rows[:, 1].argmax()] = True
            kept.append(rows[chosen])
    rows = np.concatenate(kept)
    samples = np.empty(len(rows), [("monotonic_ns", np.int64), ("bytes", np.int64)])
    samples["monotonic_ns"], samples["bytes"] = rows[:, 0], rows[:, 1]
    return samples, sound * ROW.size != size


def _check(monotonic_ns: Any, size: Any) -> Any:
    """For integers and arrays alike. Odd factors make any change to one field show."""
    return (monotonic_ns * 0x9E3779B97F4A7C15 + size * 0xC2B2AE3D27D4EB4F + 1) & (1 << 64) - 1
