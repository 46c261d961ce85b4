"""The stacks that created what a process held at its peak."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clshim.model.process import Process
from clshim.opencl.types import OBJECT_TYPES
from clshim.trace.frames import Frame


@dataclass(frozen=True)
class HeldStack:
    frames: tuple[Frame, ...]  # innermost first
    site: int
    type: str
    count: int
    bytes: int


def peak_stacks(process: Process, most: int) -> Iterator[HeldStack]:
    """The `most` largest by their share of the bytes or the count, then the rest by site alone."""
    origins, series = process.tables.origins, process.tables.series
    origins = origins[(origins["count_at_peak"] != 0) | (origins["bytes_at_peak"] != 0)]
    origins = origins[series["kind"][origins["series"]] < len(OBJECT_TYPES)]
    counts, sizes = origins["count_at_peak"], origins["bytes_at_peak"]
    shares = np.maximum(counts / max(counts.sum(), 1), sizes / max(sizes.sum(), 1))
    largest, rest = np.split(origins[np.argsort(-shares, kind="stable")], [most])

    names = series[["site", "kind"]].tolist()
    columns = ["stack", "series", "count_at_peak", "bytes_at_peak"]
    for stack, row, count, size in largest[columns].tolist():
        site, kind = names[row]
        yield HeldStack(process.frames(stack), site, OBJECT_TYPES[kind], count, size)
    counts, sizes = (np.bincount(rest["series"], rest[name]) for name in columns[2:])
    for row in np.unique(rest["series"]).tolist():
        site, kind = names[row]
        frames = tuple(filter(None, [process.sites[site]]))
        yield HeldStack(frames, site, OBJECT_TYPES[kind], int(counts[row]), int(sizes[row]))
