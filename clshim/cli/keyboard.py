"""Lets q end a full-screen view, as it ends top."""

import os
import select
import termios
import time
import tty
from contextlib import suppress
from typing import Any, Self

_STDIN = 0


class Keyboard:
    """Takes keys as they are pressed, unechoed, if our input is a terminal that is ours to read."""

    def __init__(self) -> None:
        self._modes: list[Any] | None = None

    def __enter__(self) -> Self:
        with suppress(OSError, termios.error):
            if os.tcgetpgrp(_STDIN) == os.getpgrp():
                self._modes = termios.tcgetattr(_STDIN)
                tty.setcbreak(_STDIN)
        return self

    def __exit__(self, *_: object) -> None:
        if self._modes:
            with suppress(termios.error):  # the terminal may have gone
                termios.tcsetattr(_STDIN, termios.TCSAFLUSH, self._modes)

    def wait(self, seconds: float) -> None:
        """Raises KeyboardInterrupt on q, as on Ctrl-C."""
        if not self._modes:
            time.sleep(seconds)
        elif select.select([_STDIN], [], [], seconds)[0]:
            keys = os.read(_STDIN, 64)
            if not keys or b"q" in keys.lower():
                raise KeyboardInterrupt
