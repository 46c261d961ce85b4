"""`clshim calls`: a line for each call, or for each function."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from clshim import units
from clshim.model.totals import FunctionTotals
from clshim.query.selection import CallTotals, Chosen
from clshim.report.call_text import TIMING_HEADING, CallText, process_name, seconds
from clshim.report.columns import label, side_by_side, unpadded
from clshim.report.text.lines import table


def listing(choices: Iterable[Chosen]) -> Iterator[bytes]:
    """Nothing at all where nothing was chosen."""
    gap = ""
    for process, own in groupby(choices, key=lambda chosen: chosen.batch.process):
        title = f"{gap}{process_name(process)}\n" if process.prefix else ""
        yield f"{title}{TIMING_HEADING}CALL\n".encode()
        text, gap = CallText(process), "\n"
        for chosen in own:
            yield from _lines(text, chosen)


def _lines(text: CallText, chosen: Chosen) -> Iterator[bytes]:
    batch, rows = chosen.batch, chosen.rows
    lines = side_by_side(*text.timing(batch, rows), *text.line(batch, rows), b"\n")
    times = np.array([mark.time_ns for mark in chosen.marks], np.int64)
    latest_starts = np.maximum.accumulate(batch.start_ns[rows])
    places = np.maximum.accumulate(np.searchsorted(latest_starts, times)).tolist()
    done = 0
    for mark, time, place in zip(chosen.marks, seconds(times).tolist(), places, strict=True):
        shown = time.replace(b"\0", b"").ljust(len(TIMING_HEADING))
        yield unpadded(lines[done:place]) + shown + f"--- mark: {label(mark.text)}\n".encode()
        done = place
    yield unpadded(lines[done:])


def summary(totals: CallTotals) -> Iterator[bytes]:
    """The function that took the most time comes first."""
    if not totals.functions:
        return
    functions = sorted(totals.functions.items(), key=lambda item: -item[1].total_ns)
    overall = FunctionTotals()
    for _, each in functions:
        overall.add(each)
    rows = [["FUNCTION", "CALLS", "FAILED", "TIME", "SHARE", "MEAN", "LONGEST", "MOVED"]]
    rows += [_cells(name, each, overall) for name, each in [*functions, ("total", overall)]]
    yield from (f"{row}\n".encode() for row in table(rows, "<>>>>>>>"))
    if totals.in_flight:
        untimed = units.counted(totals.in_flight, "call")
        yield f"Counted, but not timed: {untimed} in flight.\n".encode()


def _cells(name: str, totals: FunctionTotals, overall: FunctionTotals) -> list[str]:
    return [
        name,
        f"{totals.calls:,}",
        f"{totals.failures:,}" if totals.failures else "-",
        units.duration(totals.total_ns),
        f"{totals.total_ns / (overall.total_ns or 1):.1%}",
        units.duration(round(totals.total_ns / totals.calls)),
        units.duration(totals.longest_ns),
        units.size(totals.moved_bytes) if totals.moved_bytes else "-",
    ]
