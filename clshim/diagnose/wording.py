"""Phrases that several diagnoses use."""

import signal
from collections.abc import Iterable

from clshim import units
from clshim.model.process import Process
from clshim.trace.symbols.frames import Frame, describe


def place(frame: Frame | None) -> str:
    return describe(frame or Frame())


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def listed(items: Iterable[str], most: int = 4) -> str:
    """Such as `a, b and c`, or `a, b, c, d and 7 more`."""
    shown = list(dict.fromkeys(items))
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def exact_size(byte_count: int) -> str:
    rounded = units.size(byte_count)
    return rounded if byte_count < 1024 else f"{rounded} ({byte_count:,} bytes)"


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def process_name(process: Process) -> str:
    program = process.header.command[0].rpartition("/")[2]
    rank = "" if process.rank is None else f"rank {process.rank}, "
    return f"{program} ({rank}pid {process.header.pid})"
