"""For `clshim doctor`: `python -m` this with a source, and it fails if that gives no reading."""

import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from clshim.capture.monitor.device.fdinfo import read_fdinfo
from clshim.capture.monitor.device.sources import NVML


def probe(source: str) -> None:
    if source == NVML:
        from clshim.capture.monitor.device.nvml import Nvml

        if not Nvml().read([os.getpid()])[os.getpid()]:
            raise OSError("no GPU lists its processes")
        return
    with ExitStack() as nodes:
        for node in Path("/dev/dri").glob("renderD*"):
            with suppress(OSError):
                nodes.enter_context(node.open("rb"))
        if not read_fdinfo(os.getpid()):
            raise OSError("no render node that we may open reports its memory")


if __name__ == "__main__":
    try:
        probe(sys.argv[1])
    except OSError as error:
        sys.exit(str(error))
