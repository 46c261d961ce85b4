"""PID-N.device: samples of a process's device memory, taken from outside, in typed channels."""

from __future__ import annotations

import enum
import struct
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clshim.trace.storage import Storage, replace_file

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

DEVICE_SUFFIX = ".device"
ROW = struct.Struct("<QQQQ")  # CLOCK_MONOTONIC in nanoseconds, channel, bytes, check
MAX_ROWS = 1 << 16  # the writer thins a file that reaches this
_Row = tuple[int, int, int, int]


class Quantity(enum.IntEnum):
    """A channel's low byte. The rest numbers the device. Readers skip those they do not know."""

    OWN = 1  # in use by this process
    USED = 2  # in use on the whole device
    TOTAL = 3  # that the device offers


def channel_of(device: int, quantity: Quantity) -> int:
    return device << 8 | quantity


def pack_row(monotonic_ns: int, channel: int, size: int) -> bytes:
    return ROW.pack(monotonic_ns, channel, size, _check(monotonic_ns, channel, size))


class SampleWriter:
    """Creates the file at its first row. A channel keeps its value until its next row."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._latest: dict[int, int] = {}

    def write(self, monotonic_ns: int, sizes: dict[int, int]) -> None:
        """`sizes` is by channel. OWN is written even if unchanged, to show when we looked."""
        rows = b"".join(
            pack_row(monotonic_ns, channel, size)
            for channel, size in sizes.items()
            if channel & 0xFF == Quantity.OWN or self._latest.get(channel) != size
        )
        if not rows:
            return
        with self._path.open("ab", buffering=0) as file:
            if (written := file.write(rows)) < len(rows):  # half a row would read as damage
                file.truncate(file.tell() - written)
                raise OSError("no room for more samples")
            is_full = file.tell() >= MAX_ROWS * ROW.size
        self._latest |= sizes
        if is_full:
            content = self._path.read_bytes()
            kept = _thinned(list(ROW.iter_unpack(content[: len(content) // ROW.size * ROW.size])))
            replace_file(self._path, b"".join(ROW.pack(*row) for row in kept))


def _thinned(rows: list[_Row]) -> list[_Row]:
    """The newest stay. Equal stretches of the rest keep each channel's first, highest and last."""
    rows.sort()
    old = len(rows) - MAX_ROWS // 4
    start_ns, end_ns = rows[0][0], rows[old][0]
    stretches = max(MAX_ROWS // 8 // len({row[1] for row in rows}), 1)
    width_ns = max(end_ns - start_ns, 0) // stretches + 1
    groups: dict[tuple[int, int], list[int]] = {}
    for index, (time_ns, channel, _, _) in enumerate(rows[:old]):
        groups.setdefault((channel, (time_ns - start_ns) // width_ns), []).append(index)
    kept = set()
    for group in groups.values():
        kept |= {group[0], max(group, key=lambda index: rows[index][2]), group[-1]}
    return [rows[index] for index in sorted(kept)] + rows[old:]


def read_samples(storage: Storage, name: str) -> tuple[NDArray[np.int64], bool]:
    """The sound rows in order (time, channel, bytes), and whether any was damaged."""
    import numpy as np  # not at the top: the sampler imports this module

    with storage.open(name) as file:
        content = file.read(2 * MAX_ROWS * ROW.size)
    rows = np.frombuffer(content, "<u8", len(content) // ROW.size * 4).reshape(-1, 4)
    times, channels, sizes, checks = rows.T
    is_in_range = (times >> np.uint64(62) | channels >> np.uint64(16) | sizes >> np.uint64(54)) == 0
    rows = rows[(checks == _check(times, channels, sizes)) & is_in_range]
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    return rows[:, :3].astype(np.int64), len(rows) * ROW.size != storage.size(name)


def _check(monotonic_ns: Any, channel: Any, size: Any) -> Any:
    """For integers and arrays alike. Odd factors make any change to one field show."""
    mixed = monotonic_ns * 0x9E3779B97F4A7C15 + channel * 0xD6E8FEB86659FD93
    return (mixed + size * 0xC2B2AE3D27D4EB4F + 1) & (1 << 64) - 1
