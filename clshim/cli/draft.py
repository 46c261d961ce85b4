"""A file that takes its target's place once it is whole, and otherwise leaves nothing behind."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# SIGINT raises an exception, which tidies up by itself.
FATAL_SIGNALS = (
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGALRM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGXCPU,
)


@contextmanager
def open_draft(target: Path, hidden: Path) -> Iterator[BinaryIO]:
    """It has no name until it is whole, so even SIGKILL leaves nothing.

    NFS and some other file systems have no unnamed files. There it is `hidden` from the start.
    """
    with ExitStack() as cleanup:
        try:
            unnamed = os.open(hidden.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        except OSError:
            cleanup.enter_context(_removed_even_on_signals(hidden))
            with hidden.open("xb") as file:
                yield file
        else:
            cleanup.callback(os.close, unnamed)
            with os.fdopen(os.dup(unnamed), "wb") as file:
                yield file
            cleanup.enter_context(_removed_even_on_signals(hidden))
            # Python follows the link in /proc only when it is given some src_dir_fd.
            os.link(f"/proc/self/fd/{unnamed}", hidden, src_dir_fd=unnamed)
        with suppress(FileNotFoundError):
            shutil.copymode(target, hidden)
        hidden.replace(target)


@contextmanager
def _removed_even_on_signals(path: Path) -> Iterator[None]:
    def tidy_up() -> None:
        with suppress(OSError):
            path.unlink()
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)

    def end(number: int, _: object) -> None:
        tidy_up()
        signal.raise_signal(number)

    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [n for n in FATAL_SIGNALS if may_handle and signal.getsignal(n) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, end)
    try:
        yield
    finally:
        tidy_up()
