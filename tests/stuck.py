"""Tracing a program that hangs, for as long as it takes to count as a hang."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

from support import CLSHIM, wait_until

from clshim.diagnose.waits import STUCK_NS, waits_of
from clshim.model.model import Model


def _has_waited(path):
    if not list(path.glob("*.calls")):
        return False
    [process] = Model(path).replay().processes or [None]
    return bool(process) and any(w.lasted_ns > 1.2 * STUCK_NS for w in waits_of(process))


@contextmanager
def stuck(path, *arguments, env):
    """Gives `clshim trace` once a call is stuck, and sends it SIGTERM afterwards."""
    command = [CLSHIM, "trace", "--no-report", "-o", path, *arguments]
    variables = os.environ | {key: str(value) for key, value in env.items()}
    with subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) as launcher:
        try:
            wait_until(lambda: _has_waited(path) or time.sleep(0.3), seconds=90)
            yield launcher
        finally:
            launcher.send_signal(signal.SIGTERM)
