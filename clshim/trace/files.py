"""Opening the files that a trace names, which may by now be anything at all."""

import errno
import os
from pathlib import Path
from typing import BinaryIO


def open_regular(path: Path) -> BinaryIO:
    """Open a regular file to read. Opening a FIFO would hang, and a device might act on it."""
    if not path.is_file():
        raise OSError(errno.EINVAL, "not a regular file", path)
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")
