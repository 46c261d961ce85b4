"""Who made up a series at its peak."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from clshim.diagnose.finding import Stack, Subject
from clshim.diagnose.stacks import StackTally
from clshim.model.process import Process
from clshim.opencl.functions import function_name
from clshim.trace.layout import Row


@dataclass(frozen=True)
class Share:
    count: int
    bytes: int
    stack: int
    created_stack: int  # of the memory in a backlog
    function: int


@dataclass(frozen=True)
class Peak:
    process: Process
    series: int
    row: Row  # of tables.series
    shares: list[Share]  # the largest first

    @property
    def count(self) -> int:
        return int(self.row["peak_count"])

    @property
    def bytes(self) -> int:
        return int(self.row["peak_bytes"])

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
    if not series:
        return []
    tables = process.tables
    origins = tables.origins[np.isin(tables.origins["series"], list(series))]
    origins = origins[np.argsort(-origins["count_at_series_peak"], kind="stable")]
    columns = ["count_at_series_peak", "bytes_at_series_peak", "stack", "created_stack", "function"]
    shares = defaultdict(list)
    for row, *fields in origins[["series", *columns]].tolist():
        shares[row].append(Share(*fields))
    return [Peak(process, row, tables.series[row], each) for row, each in shares.items()]


def stacks_of(group: Iterable[Peak], role: str) -> list[Stack]:
    tally = StackTally()
    for peak in group:
        for share in peak.shares:
            tally.add(role, peak.process, share.stack, share.count, share.bytes)
            if share.created_stack:
                tally.add("created", peak.process, share.created_stack, share.count, share.bytes)
    return tally.stacks()
