"""The stacks that created what a series held at its peak."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from clshim.diagnose.finding import Stack, Subject
from clshim.diagnose.stacks import StackTally
from clshim.model.columns import tuples
from clshim.model.process import Process
from clshim.model.tables import Origins, Series
from clshim.opencl.functions import function_name


@dataclass(slots=True)  # there may be 100,000, and a frozen one is slow to make
class Share:
    count: int
    bytes: int
    stack: int
    created_stack: int  # of the memory in a backlog
    function: int
    origin: int  # a row of process.origins


@dataclass(frozen=True)
class Peak:
    process: Process
    series: int
    row: Series
    shares: list[Share]  # the largest first

    @property
    def count(self) -> int:
        return sum(share.count for share in self.shares)

    @property
    def bytes(self) -> int:
        return sum(share.bytes for share in self.shares)

    @property
    def origins(self) -> Origins:
        return self.process.origins[[share.origin for share in self.shares]]

    @property
    def site(self) -> int:
        return self.row.site

    @property
    def call(self) -> str:
        return function_name(self.shares[0].function)

    @property
    def subject(self) -> Subject:
        return Subject(self.process.number, self.series)


def peaks(process: Process, series: Collection[int]) -> list[Peak]:
    shares = shares_at(process, series)
    return [Peak(process, row, process.series[row], each) for row, each in shares.items()]


def shares_at(
    process: Process, series: Collection[int], at_latest_peak: bool = False
) -> dict[int, list[Share]]:
    """By series, the largest first."""
    origins = process.origins
    rows = np.flatnonzero(np.isin(origins.series, list(series)))
    own = origins[rows]
    counts, sizes = own.count_at_series_peak, own.bytes_at_series_peak
    if at_latest_peak:
        counts, sizes = own.count_at_latest_peak, own.bytes_at_latest_peak
    columns = own.series, counts, sizes, own.stack, own.created_stack, own.function, rows
    order, shares = np.argsort(-counts, kind="stable"), defaultdict(list)
    for row, *fields in tuples(*(column[order] for column in columns)):
        shares[row].append(Share(*fields))
    return shares


def stacks_of(group: Iterable[Peak], role: str) -> list[Stack]:
    tally = StackTally()
    for peak in group:
        for share in peak.shares:
            tally.add(role, peak.process, share.stack, share.count, share.bytes)
            if share.created_stack:
                tally.add("created", peak.process, share.created_stack, share.count, share.bytes)
    return tally.stacks()
