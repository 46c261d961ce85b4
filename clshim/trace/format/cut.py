"""Ends the trace of a process that runs on, without any help from that process."""

import struct
import time
from pathlib import Path

from clshim.trace.format.header import read_header
from clshim.trace.format.layout import ffi
from clshim.trace.format.packets import ENDLESS, read_buffers
from clshim.trace.storage import Folder

_PATIENCE_SECONDS = 1


def cut_here(calls: Path) -> None:
    """Readers go no further than the calls so far, whatever its threads may still write."""
    storage = Folder(calls.parent)
    header = read_header(storage, calls.name)
    if not header.running:
        return
    buffers = read_buffers(storage, calls.name, header)
    # A thread that is writing a call holds the others' back for a moment.
    wanted, deadline = buffers.latest, time.monotonic() + _PATIENCE_SECONDS
    while buffers.watermark < wanted and time.monotonic() < deadline:
        time.sleep(0.001)
        buffers = read_buffers(storage, calls.name, header)
    with calls.open("r+b") as file:
        file.seek(ffi.offsetof("struct file_header", "cut"))
        file.write(struct.pack("<QQ", buffers.watermark, buffers.watermark ^ ENDLESS))
