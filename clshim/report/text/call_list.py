"""`clshim calls`: a line for each call."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from clshim.query.selection import Chosen
from clshim.report.call_text import ESTIMATE_LEGEND, TIMING_HEADING, CallText, process_name, seconds
from clshim.report.columns import label, side_by_side, unpadded


def listing(choices: Iterable[Chosen]) -> Iterator[bytes]:
    """Nothing at all where nothing was chosen."""
    gap = ""
    for process, own in groupby(choices, key=lambda chosen: chosen.batch.process):
        title = f"{gap}{process_name(process)}\n" if process.prefix else ""
        yield f"{title}{TIMING_HEADING}CALL\n".encode()
        text, gap = CallText(process), "\n"
        for chosen in own:
            yield from _lines(text, chosen)
        if text.has_shown_estimate:
            yield f"{ESTIMATE_LEGEND}\n".encode()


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
