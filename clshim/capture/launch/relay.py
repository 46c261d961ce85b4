"""Forwards signals that only the launcher received, and stops when the program stops.

The program stays in our process group, so that terminals and shells treat it as they would
untraced. A signal for the group has therefore reached it already, and must not be sent again.
"""

import os
import select
import signal
import time
from contextlib import suppress
from signal import Signals

from clshim import procfs

NOT_FORWARDED = {
    *(Signals.SIGKILL, Signals.SIGSTOP, Signals.SIGPIPE, Signals.SIGXCPU, Signals.SIGXFSZ),
    *(Signals.SIGBUS, Signals.SIGFPE, Signals.SIGILL, Signals.SIGSEGV),
}
STOPS = {Signals.SIGTSTP, Signals.SIGTTIN, Signals.SIGTTOU}
TERMINATING = {Signals.SIGHUP, Signals.SIGINT, Signals.SIGQUIT, Signals.SIGTERM}
FROM_TERMINAL = {Signals.SIGINT, Signals.SIGQUIT, Signals.SIGWINCH, *STOPS}
SETTLE_SECONDS = 0.05  # `timeout` signals us first and the group just after


class GroupListener:
    """An idle member of our group, with all signals blocked: what it has pending, the group got.

    It is `cat` on a pipe, since that is small, ends with us, and escapes `pkill clshim`.
    """

    def __init__(self) -> None:
        source, self._pipe = os.pipe()
        self.pid: int | None = None
        with suppress(OSError):
            self.pid = os.posix_spawnp(
                "cat",
                ["cat"],
                {},
                file_actions=[(os.POSIX_SPAWN_DUP2, source, 0), (os.POSIX_SPAWN_DUP2, 1, 2)],
                setsigmask=signal.valid_signals(),
            )
        os.close(source)

    def stop(self) -> set[int]:
        """End it, and return the signals that it got. Without one, guess by their kind."""
        got: set[int] = set(FROM_TERMINAL)
        if self.pid:
            with suppress(OSError):
                got = procfs.signals(self.pid, b"ShdPnd")
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        os.close(self._pipe)
        return got


class SignalRelay:
    """While this is entered, only SIGKILL ends us."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._asked_to_stop = False

    def __enter__(self) -> "SignalRelay":
        self._received, self._sink = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._sink, warn_on_full_buffer=False)
        caught = signal.valid_signals() - NOT_FORWARDED
        self._previous_handlers = {number: signal.signal(number, _handler) for number in caught}
        signal.pthread_sigmask(signal.SIG_UNBLOCK, caught)
        self._listener = GroupListener()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.stop()
        signal.set_wakeup_fd(-1)
        os.close(self._received)
        os.close(self._sink)
        for number in TERMINATING | STOPS:  # the others are for the program, and stay harmless
            signal.signal(number, self._previous_handlers[number])

    def wait(self, seconds: float) -> int | None:
        """The program's wait status, if it ends before the time is up."""
        poll = select.poll()
        poll.register(self._received, select.POLLIN)
        if not poll.poll(seconds * 1000):
            return None
        if numbers := self._take():
            self._forward(numbers)
        pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED)
        if pid and os.WIFSTOPPED(status):
            self._stop_too(os.WSTOPSIG(status))
            return None
        return status if pid else None

    def _take(self) -> list[int]:
        try:
            return [number for number in os.read(self._received, 4096) if number != signal.SIGCHLD]
        except BlockingIOError:
            return []

    def _forward(self, numbers: list[int]) -> None:
        time.sleep(SETTLE_SECONDS)
        listener, self._listener = self._listener, GroupListener()
        numbers += self._take()
        for_group = listener.stop()
        with suppress(OSError):  # a setuid program may be out of our reach
            for number in numbers:
                if number not in for_group:
                    os.kill(self.pid, number)
            if os.getpgid(self.pid) == self.pid:  # it has left for a group of its own
                for number in for_group.intersection(numbers):
                    os.killpg(self.pid, number)
        for number in numbers:
            if number in STOPS or number == signal.SIGCONT:
                self._asked_to_stop = number in STOPS

    def _stop_too(self, number: int) -> None:
        """Only where a shell is watching: whoever stops just the program continues just that."""
        if self._asked_to_stop or procfs.leads_foreground_job():
            number = number if number in STOPS else signal.SIGTSTP
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            signal.signal(number, _handler)


def _handler(*_: object) -> None:
    """Python has written the signal's number to the wake-up pipe, which is all that we need."""
