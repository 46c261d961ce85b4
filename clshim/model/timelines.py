"""A series as arrays with a value for each of its process's samples."""

from dataclasses import dataclass

import numpy as np

from clshim.model.columns import Array
from clshim.model.process import Process


@dataclass(frozen=True)
class Timeline:
    """`count` and `bytes` are at each sample's end; the others are the extremes within it."""

    count: Array
    least_count: Array
    most_count: Array
    bytes: Array
    most_bytes: Array


def timeline(process: Process, series: int) -> Timeline:
    """Row `series` of process.series. The first rows are the totals of OBJECT_TYPES."""
    points = process.points[process.points.series == series]
    latest = np.searchsorted(points.sample, np.arange(len(process.samples)), side="right")

    def column(within: Array, level: Array) -> Array:
        values: Array = np.concatenate([[0], level])[latest]
        values[points.sample] = within
        return values

    return Timeline(
        count=column(points.count, points.count),
        least_count=column(points.least_count, points.count),
        most_count=column(points.most_count, points.count),
        bytes=column(points.bytes, points.bytes),
        most_bytes=column(points.most_bytes, points.bytes),
    )
