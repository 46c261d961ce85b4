"""What `calls`, `history` and `export` share: they write while they read."""

from __future__ import annotations

import argparse
import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from clshim.cli.loading import progress_bar
from clshim.cli.messages import say
from clshim.cli.output import open_output
from clshim.errors import ClshimError

if TYPE_CHECKING:
    from clshim.model.model import Model, Progress
    from clshim.query.selection import Selection

_NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9, "min": 60e9, "h": 3600e9}


def add_time_arguments(parser: argparse._ActionsContainer) -> None:
    for flag, words in (("--since", "from this time on"), ("--until", "up to this time")):
        meaning = f"calls that begin {words}, such as 1.5, 200ms or 3min after the start"
        parser.add_argument(flag, metavar="TIME", type=parse_time, help=meaning)


def parse_time(text: str) -> int:
    """Nanoseconds. A plain number is seconds."""
    spelled = text.strip().lower().replace("µ", "u")
    match = re.fullmatch(r"(\d{1,12}\.?\d*|\.\d+) *(ns|us|ms|s|min|h)?", spelled)
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a time such as 1.5, 200ms or 3min")
    return min(round(float(match[1]) * _NANOSECONDS[match[2] or "s"]), 1 << 62)


def time_selection(arguments: argparse.Namespace) -> Selection:
    from clshim.query.selection import Selection

    selection = Selection(since_ns=arguments.since or 0)
    if arguments.until is not None:
        selection.until_ns = arguments.until + 999  # listings show whole microseconds
    if selection.until_ns < selection.since_ns:
        raise ClshimError("--until is earlier than --since")
    return selection


def stream(produce: Callable[[Progress], Iterable[bytes]], path: Path | None = None) -> bool:
    """Write all that is produced, and say whether there was anything.

    A terminal or a pager shows the output where the bar would be, so there the output ends the bar.
    """
    has_written = False
    with open_output(path) as file, ExitStack() as bar:
        is_watched = not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        advance = bar.enter_context(progress_bar())

        def progress(done: int, total: int) -> None:
            if not (is_watched and has_written):
                advance(done, total)

        for text in produce(progress):
            if is_watched:
                bar.close()
            file.write(text)
            file.flush()
            has_written = True
    return has_written


def warn_of_gaps(model: Model) -> None:
    """Say so where what was shown may not be all that the program did."""
    from clshim.diagnose.checks import incomplete
    from clshim.model.totals import folded_calls

    for finding in incomplete.find(model, []):
        say(f"the trace is incomplete: {'; '.join(finding.details['reasons'])}")
    if loss := folded_calls(model):
        say(f"{loss}, and are left out")
    if not model.processes and not model.unreadable:
        say("no OpenCL call was seen: `clshim report` gives the likely reasons")
