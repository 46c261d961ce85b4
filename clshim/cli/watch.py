"""Follow a running program from a second terminal, like top.

It shows live objects and bytes by type and by site, their rates, and host memory. It ends with the
program, or on q or Ctrl-C. In a pipe, it prints one screen after another.

examples:
  clshim watch
  clshim watch run --interval 60 >> growth.log
"""

from __future__ import annotations

import argparse
import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from clshim.cli.loading import add_trace_argument, progress_bar, trace_path
from clshim.cli.streaming import parse_time, warn_of_gaps
from clshim.cli.verdict import add_pattern_arguments, read_patterns
from clshim.errors import ClshimError

if TYPE_CHECKING:
    from rich.console import Console

    from clshim.model.model import Model
    from clshim.query.live_view import Monitor

GLANCE_SECONDS = 0.1
LAUNCHER_WAIT_SECONDS = 2.0  # for `clshim trace` to create the trace, or to record its exit
PIPE_WIDTH, PIPE_HEIGHT = 200, 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_argument(parser)
    parser.add_argument(
        "--interval",
        metavar="TIME",
        type=parse_time,
        default="1",
        help="the time between screens, such as 0.5 or 5min (default: %(default)s second)",
    )
    add_pattern_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from rich.console import Console

    from clshim.query.live_view import Monitor

    if arguments.interval < GLANCE_SECONDS * 1e9:
        raise ClshimError(f"--interval must be at least {GLANCE_SECONDS} seconds")
    monitor = Monitor(_open(arguments))
    with progress_bar() as progress:
        monitor.refresh(progress)
    console = Console()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the terminal is restored
    with suppress(KeyboardInterrupt):
        follow = _on_screen if console.is_interactive else _in_pipe
        if not monitor.has_ended:
            follow(monitor, console, arguments.interval / 1e9)
    _print(monitor, console)
    if monitor.has_ended:
        warn_of_gaps(monitor.model)
    return 0


def _open(arguments: argparse.Namespace) -> Model:
    from clshim.gate.skips import Skips
    from clshim.model.model import Model

    skips = Skips(read_patterns(arguments))
    deadline = time.monotonic() + LAUNCHER_WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(ClshimError):
            return Model(trace_path(arguments), skips, results_only=True)
        time.sleep(GLANCE_SECONDS)
    return Model(trace_path(arguments), skips, results_only=True)


def _on_screen(monitor: Monitor, console: Console, interval: float) -> None:
    from rich.live import Live

    from clshim.report.text.dashboard import dashboard

    with _keyboard() as wait, Live(console=console, screen=True, auto_refresh=False) as live:
        while not monitor.has_ended:
            live.update(dashboard(monitor, console.height), refresh=True)
            _advance(monitor, interval, wait)


@contextmanager
def _keyboard() -> Iterator[Callable[[float], None]]:
    """Gives a way to sleep that q ends, if our input is a terminal that is ours to read."""
    modes = None
    with suppress(OSError, termios.error):
        if os.tcgetpgrp(0) == os.getpgrp():
            modes = termios.tcgetattr(0)
            tty.setcbreak(0)
    try:
        yield _wait_for_q if modes else time.sleep
    finally:
        if modes:
            with suppress(termios.error):  # the terminal may have gone
                termios.tcsetattr(0, termios.TCSAFLUSH, modes)


def _wait_for_q(seconds: float) -> None:
    if select.select([0], [], [], seconds)[0]:
        keys = os.read(0, 64)
        if not keys or b"q" in keys.lower():
            raise KeyboardInterrupt


def _in_pipe(monitor: Monitor, console: Console, interval: float) -> None:
    while not monitor.has_ended:
        _print(monitor, console)
        print(flush=True)
        _advance(monitor, interval, time.sleep)


def _advance(monitor: Monitor, interval: float, wait: Callable[[float], None]) -> None:
    """Refresh after the interval, or as soon as the program has ended."""
    due = time.monotonic() + interval
    wait(GLANCE_SECONDS)
    while (left := due - time.monotonic()) > 0 and monitor.is_alive():
        wait(min(left, 2 * GLANCE_SECONDS))
    monitor.refresh()
    due = time.monotonic() + LAUNCHER_WAIT_SECONDS
    while monitor.has_ended and not monitor.knows_ending and time.monotonic() < due:
        wait(GLANCE_SECONDS)
        monitor.refresh()


def _print(monitor: Monitor, console: Console) -> None:
    from clshim.report.text.dashboard import dashboard

    if console.is_terminal:
        console.print(dashboard(monitor, console.height - 2))
        return
    options = console.options.update_width(PIPE_WIDTH)
    for line in console.render_lines(dashboard(monitor, PIPE_HEIGHT), options, pad=False):
        sys.stdout.buffer.write(f"{''.join(part.text for part in line).rstrip()}\n".encode())
