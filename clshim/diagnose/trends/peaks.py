"""Who made up a series at its peak."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clshim.diagnose.finding import Stack, Subject
from clshim.diagnose.stacks import StackTally
from clshim.model.process import Process
from clshim.opencl.functions import function_name
from clshim.trace.format.layout import Row, Rows


@dataclass(frozen=True)
class Share:
    count: int
    bytes: int
    stack: int
    created_stack: int  # of the memory in a backlog
    function: int
    origin: int  # a row of tables.origins


@dataclass(frozen=True)
class Peak:
    process: Process
    series: int
    row: Row  # of tables.series
    shares: list[Share]  # the largest first

    @property
    def count(self) -> int:
        return sum(share.count for share in self.shares)

    @property
    def bytes(self) -> int:
        return sum(share.bytes for share in self.shares)

    @property
    def origins(self) -> Rows:
        origins: Rows = self.process.tables.origins[[share.origin for share in self.shares]]
        return origins

    @property
    def site(self) -> int:
        return int(self.row["site"])

    @property
    def call(self) -> str:
        return function_name(self.shares[0].function)

    @property
    def subject(self) -> Subject:
        return Subject(self.process.number, self.series)


def peaks(process: Process, series: Collection[int]) -> list[Peak]:
    shares = shares_at(process, series, "series_peak")
    return [Peak(process, row, process.tables.series[row], each) for row, each in shares.items()]


def shares_at(
    process: Process, series: Collection[int], moment: Literal["series_peak", "crest"]
) -> dict[int, list[Share]]:
    """By series."""
    origins = process.tables.origins
    rows = np.flatnonzero(np.isin(origins["series"], list(series)))
    rows = rows[np.argsort(-origins[f"count_at_{moment}"][rows], kind="stable")]
    columns = ["series", f"count_at_{moment}", f"bytes_at_{moment}"]
    fields = origins[rows][[*columns, "stack", "created_stack", "function"]].tolist()
    shares = defaultdict(list)
    for origin, (row, count, size, stack, created, function) in zip(
        rows.tolist(), fields, strict=True
    ):
        shares[row].append(Share(count, size, stack, created, function, origin))
    return shares


def stacks_of(group: Iterable[Peak], role: str) -> list[Stack]:
    tally = StackTally()
    for peak in group:
        for share in peak.shares:
            tally.add(role, peak.process, share.stack, share.count, share.bytes)
            if share.created_stack:
                tally.add("created", peak.process, share.created_stack, share.count, share.bytes)
    return tally.stacks()
