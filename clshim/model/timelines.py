"""A series as arrays with a value for each of its process's samples."""

from dataclasses import dataclass

import numpy as np

from clshim.model.replay import Tables
from clshim.trace.format.layout import Rows


@dataclass(frozen=True)
class Timeline:
    """`count` and `bytes` are at each sample's end; the others are the extremes within it."""

    count: Rows
    least_count: Rows
    most_count: Rows
    bytes: Rows
    most_bytes: Rows


def timeline(tables: Tables, series: int) -> Timeline:
    """Row `series` of tables.series. The first rows are the totals of OBJECT_TYPES."""
    points = tables.points[tables.points["series"] == series]
    latest = np.searchsorted(points["sample"], np.arange(len(tables.samples)), side="right")

    def column(name: str, level: str) -> Rows:
        values: Rows = np.concatenate([[0], points[level]])[latest]
        values[points["sample"]] = points[name]
        return values

    return Timeline(
        count=column("count", "count"),
        least_count=column("least_count", "count"),
        most_count=column("most_count", "count"),
        bytes=column("bytes", "bytes"),
        most_bytes=column("most_bytes", "bytes"),
    )
