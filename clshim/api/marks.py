"""Naming a moment of a run, from Python or from C."""

import os
import sys


def mark(text: str) -> None:
    """Name this moment in plots and exports. Does nothing unless the process is being traced."""
    if "CLSHIM_TRACE" in os.environ or "clshim.capture.inprocess.recording" in sys.modules:
        from clshim.capture.inprocess.recording import loaded_shim

        if shim := loaded_shim():
            shim.clshim_mark(str(text).encode(errors="backslashreplace"))


def get_include() -> str:
    """The folder that holds clshim.h, for a C compiler's `-I`."""
    from pathlib import Path

    return str(Path(__file__).parent.with_name("include"))
