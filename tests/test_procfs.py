"""What /proc tells of a process."""

import subprocess
import sys

from support import wait_until

from clshim import procfs

OUTLIVES_MAIN_THREAD = """
import ctypes, os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
ctypes.CDLL(None).pthread_exit(None)
"""


def test_a_process_runs_until_its_last_thread_ends():
    command = [sys.executable, "-c", OUTLIVES_MAIN_THREAD]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        wait_until(lambda: procfs.stat(child.pid).state == "Z")
        assert procfs.is_running(child.pid)
        child.stdin.close()
        wait_until(lambda: not procfs.is_running(child.pid))
    assert not procfs.is_running(child.pid)
