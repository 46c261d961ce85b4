"""The process that `clshim trace` starts to compress and fold a long trace. It is no command."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_NICENESS = 3  # on a busy machine, any more would leave it too little time to keep up


def main(folder: Path, keep: int, launcher: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != launcher:
        return
    os.nice(_NICENESS)
    from clshim.model.compaction import Compactor

    os.chdir(folder)  # another trace may take its name
    compactor = Compactor(Path(), keep, reads_ahead=True)
    while True:
        if not (compactor.step() or compactor.add_shortcut()):
            time.sleep(compactor.pause_seconds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
