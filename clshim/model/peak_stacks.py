"""The stacks that created what a process held at its peak."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clshim.model.process import Process
from clshim.model.sums import sums_by
from clshim.opencl.types import OBJECT_TYPES
from clshim.trace.symbols.frames import Frame


@dataclass(frozen=True)
class HeldStack:
    frames: tuple[Frame, ...]  # innermost first
    site: Frame | None
    type: str
    count: int
    bytes: int
    is_truncated: bool  # its outer frames are missing


def peak_stacks(process: Process, most: int) -> Iterator[HeldStack]:
    """The `most` largest by their share of the bytes or the count, then the rest by site alone."""
    origins, series = process.tables.origins, process.tables.series
    origins = origins[(origins["count_at_peak"] != 0) | (origins["bytes_at_peak"] != 0)]
    origins = origins[series["kind"][origins["series"]] < len(OBJECT_TYPES)]
    counts, sizes = origins["count_at_peak"], origins["bytes_at_peak"]
    shares = np.maximum(counts / max(counts.sum(), 1), sizes / max(sizes.sum(), 1))
    largest, rest = np.split(origins[np.argsort(-shares, kind="stable")], [most])

    names = [
        (process.sites[max(site, 0)], kind) for site, kind in series[["site", "kind"]].tolist()
    ]
    columns = ["series", "count_at_peak", "bytes_at_peak"]
    for stack, row, count, size in largest[["stack", *columns]].tolist():
        site, kind = names[row]
        frames, is_truncated = process.frames(stack), process.stacks.is_truncated(stack)
        yield HeldStack(frames, site, OBJECT_TYPES[kind], count, size, is_truncated)
    for row, _, count, size in sums_by(*(rest[name] for name in columns)):
        site, kind = names[row]
        yield HeldStack((site,) if site else (), site, OBJECT_TYPES[kind], count, size, True)
