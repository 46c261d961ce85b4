"""PID-N.STREAM-PACKET.segment: a stream's full packets from one on, plain or compressed."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clshim.trace.storage import Storage, replace_file

SEGMENT_SUFFIX, COMPRESSED_SUFFIX = ".segment", ".zst"
MOST_SEGMENT_BYTES = 16 << 20  # twice what the shim writes, and the bound on decompressing
_NAME = re.compile(r"((?:.*/)?\d+-\d+)\.(\d{1,5})-(\d{1,10})\.segment(?:\.zst)?")
_READ_BYTES = 1 << 17


class Segment(NamedTuple):
    process: str  # the name of its process's file, less the suffix
    stream: int
    first_packet: int

    @property
    def name(self) -> str:
        """While it is not compressed."""
        return f"{self.process}.{self.stream}-{self.first_packet}{SEGMENT_SUFFIX}"


def segment_named(name: str) -> Segment | None:
    match = _NAME.fullmatch(name)
    return Segment(match[1], int(match[2]), int(match[3])) if match else None


def list_segments(storage: Storage, process: str) -> list[Segment]:
    """In order of stream and packet."""
    found = (segment_named(name) for name in storage.names() if name.startswith(f"{process}."))
    return sorted({segment for segment in found if segment})


def read_segment(storage: Storage, segment: Segment, start: int = 0) -> bytes:
    """Its bytes from `start` on, as far as they can be read. None at all if it is gone."""
    # The plain file goes only once the compressed one is whole, so this order misses neither.
    with suppress(FileNotFoundError), storage.open(segment.name) as file:
        file.seek(start)
        return file.read(max(0, min(storage.size(segment.name), MOST_SEGMENT_BYTES) - start))
    import zstandard  # only a long trace needs it

    parts: list[bytes] = []
    with (
        suppress(FileNotFoundError, zstandard.ZstdError),
        storage.open(segment.name + COMPRESSED_SUFFIX) as file,
    ):
        reader = zstandard.ZstdDecompressor().stream_reader(file)
        while len(parts) < MOST_SEGMENT_BYTES // _READ_BYTES and (part := reader.read(_READ_BYTES)):
            parts.append(part)
    return b"".join(parts)[start:]


def compress_segment(plain: Path) -> int:
    """Replace a finished segment with its compressed form, and give the bytes saved."""
    import zstandard

    data, written = plain.read_bytes(), plain.stat()
    compressed = zstandard.ZstdCompressor(level=1).compress(data)
    path = plain.with_name(plain.name + COMPRESSED_SUFFIX)
    replace_file(path, compressed)
    os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))  # the oldest are folded first
    plain.unlink()
    return len(data) - len(compressed)
