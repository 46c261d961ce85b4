"""Sums by key, without a Python loop over the rows."""

from collections.abc import Iterator

import numpy as np

from clshim.trace.format.layout import Rows


def sums_by(keys: Rows, *weights: Rows) -> Iterator[tuple[int, ...]]:
    """Each key, how often it stands, and the sums of its weights."""
    values, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    sums = [np.bincount(inverse, each).astype(np.int64).tolist() for each in weights]
    return zip(values.tolist(), counts.tolist(), *sums, strict=True)
