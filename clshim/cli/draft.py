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


class Draft:
    """It has no name until it is whole, so even SIGKILL leaves nothing.

    NFS and some other file systems have no unnamed files. There it is a hidden one.
    """

    def __init__(self, target: Path) -> None:
        self.path = target.with_name(f".clshim-{os.urandom(6).hex()}")
        self._target = target

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with ExitStack() as cleanup:
            try:
                unnamed = os.open(self.path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
            except OSError:
                cleanup.enter_context(self._removed_even_on_signals())
                with self.path.open("xb") as file:
                    yield file
            else:
                cleanup.callback(os.close, unnamed)
                with os.fdopen(os.dup(unnamed), "wb") as file:
                    yield file
                cleanup.enter_context(self._removed_even_on_signals())
                # Python follows the link in /proc only when it is given some src_dir_fd.
                os.link(f"/proc/self/fd/{unnamed}", self.path, src_dir_fd=unnamed)
            with suppress(FileNotFoundError):
                shutil.copymode(self._target, self.path)
            self.path.replace(self._target)

    @contextmanager
    def _removed_even_on_signals(self) -> Iterator[None]:
        def end(number: int, _: object) -> None:
            self._remove()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        may_handle = threading.current_thread() is threading.main_thread()
        fatal = [n for n in FATAL_SIGNALS if may_handle and signal.getsignal(n) == signal.SIG_DFL]
        for number in fatal:
            signal.signal(number, end)
        try:
            yield
        finally:
            self._remove()
            for number in fatal:
                signal.signal(number, signal.SIG_DFL)

    def _remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()
