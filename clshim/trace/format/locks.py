"""The locks by which processes show that they have a file mapped, from any pid namespace."""

import fcntl
import os
import struct
from pathlib import Path

from clshim.trace.files import open_regular

_FLOCK = struct.Struct("hhqqi4x")


def is_held(path: Path) -> bool | None:
    """None where the file system cannot tell."""
    query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    try:
        with open_regular(path) as file:
            answer = fcntl.fcntl(file, fcntl.F_OFD_GETLK, query)
    except OSError:
        return None
    return bool(_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK)
