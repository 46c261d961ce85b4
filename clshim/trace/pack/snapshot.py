"""A trace's files as a pack is to hold them: with names, and consistent even while they grow."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from clshim.errors import ClshimError
from clshim.trace.finish import symbolize_part
from clshim.trace.format.calls import CallReader
from clshim.trace.format.checkpoint import CHECKPOINT_SUFFIX, SNAPSHOT_SUFFIX, checkpoint_name
from clshim.trace.format.format1 import Format1Reader
from clshim.trace.format.format2 import Format2Reader
from clshim.trace.format.header import CALLS_SUFFIX, read_header
from clshim.trace.format.layout import dtype_of, lib
from clshim.trace.format.packets import ENDLESS
from clshim.trace.format.recorder_run import FIELDS_FILE
from clshim.trace.format.roster import ROSTER_BYTES, ROSTER_FILE, Roster, State
from clshim.trace.format.run import RUN_FILE
from clshim.trace.format.segments import (
    SEGMENT_SUFFIX,
    Segment,
    list_segments,
    read_segment,
    segment_named,
)
from clshim.trace.format.shortcuts import SHORTCUT_SUFFIX
from clshim.trace.pack.archive import BLOCK_BYTES, TRACE_FILE, PackBlock
from clshim.trace.pack.byte_shuffle import RECORD_BYTES
from clshim.trace.parts import read_parts, read_rosters
from clshim.trace.storage import Folder, Storage
from clshim.trace.symbols.symbol_cache import SYMBOLS_FILE

_FIRST_BLOCK_BYTES = 128 * RECORD_BYTES  # the header, and slots up to a multiple of a record's size
_SEALED_ZERO = 0xFFFFFFFF << 32


def snapshot(storage: Storage) -> dict[str, Iterable[PackBlock]]:
    """The calls come last, so that they are all that a pack loses if it is cut short."""
    files: dict[str, Iterable[PackBlock]] = {}
    for folder, roster in read_rosters(storage).items():
        if roster:
            files[folder + ROSTER_FILE] = _roster_blocks(storage, folder + ROSTER_FILE, roster)
    for name in filter(TRACE_FILE.fullmatch, storage.names()):
        if name in files or segment_named(name):
            continue
        if name.endswith((CHECKPOINT_SUFFIX, SNAPSHOT_SUFFIX, SHORTCUT_SUFFIX)):
            files[name] = _latest_blocks(storage, name)
            continue
        blocks = _blocks(storage, name, storage.size(name))
        # A run may end while we read its calls, and must not then look as if we had them all.
        files[name] = list(blocks) if name.endswith((RUN_FILE, FIELDS_FILE)) else blocks
    for part in read_parts(storage):
        for reader in symbolize_part(storage, part):
            files.update(_process_files(reader))
        if not part.symbols.damage:
            files[part.folder + SYMBOLS_FILE] = _split(part.symbols.to_bytes())
    return dict(sorted(files.items(), key=lambda file: _holds_calls(file[0])))


def _holds_calls(name: str) -> tuple[bool, bool, bool]:
    """Read last, a checkpoint covers whatever segments were folded while we read the others."""
    return (
        name.endswith(CHECKPOINT_SUFFIX),
        name.endswith(SEGMENT_SUFFIX),
        name.endswith(CALLS_SUFFIX),
    )


def _roster_blocks(storage: Storage, name: str, roster: Roster) -> list[PackBlock]:
    """A pack has no lock to ask, so its state says what the lock did."""
    state = State.OUTLIVED if roster.in_use and roster.state != State.CLOSED else roster.state
    with storage.open(name) as file:
        data = file.read(ROSTER_BYTES)
    return _split(state.packed() + data[len(state.packed()) :])


def _process_files(reader: CallReader) -> Iterator[tuple[str, Iterable[PackBlock]]]:
    storage, name = reader.storage, reader.name
    if isinstance(reader, Format2Reader):
        yield name, [PackBlock(part, False) for part in _header_and_buffers(reader)]
        for segment in list_segments(storage, name.removesuffix(CALLS_SUFFIX)):
            yield segment.name, _segment_blocks(storage, segment)
        if isinstance(storage, Folder) and any(reader.buffers.full_packets):
            yield checkpoint_name(name), _latest_blocks(storage, checkpoint_name(name))
    elif isinstance(reader, Format1Reader) and reader.header.running:
        records = _blocks(storage, name, reader.bytes_read, reader.records_offset)
        yield name, chain(_split(_unfinished_head(reader)), records)


def _header_and_buffers(reader: Format2Reader) -> list[bytes]:
    """The process's file without what is stale. A running one ends, we know not how, at the cut."""
    with reader.storage.open(reader.name) as file:
        head = bytearray(file.read(lib.HEADER_BYTES))
    open_packets, watermark, _ = reader.buffers
    if reader.header.running:
        header = np.frombuffer(head, dtype_of("file_header"), 1)
        header["ending"] = _SEALED_ZERO  # exit handlers may yet release objects
        header["streams"] = _SEALED_ZERO ^ len(open_packets) * 0x100000001
        header["cut"], header["cut_complement"] = watermark, watermark ^ ENDLESS
    return [bytes(head), *(packet.as_buffer() for packet in open_packets)]


def _segment_blocks(storage: Storage, segment: Segment) -> Iterator[PackBlock]:
    yield from _split(read_segment(storage, segment))


def _latest_blocks(storage: Storage, name: str) -> Iterator[PackBlock]:
    """Of a file that folding may create, replace or delete until we get to it."""
    with suppress(FileNotFoundError), storage.open(name) as file:
        while data := file.read(BLOCK_BYTES):
            yield PackBlock(data, False)


def _unfinished_head(reader: Format1Reader) -> bytes:
    """The header and slots of a process that ended, we know not how, where the reader stopped."""
    with reader.storage.open(reader.name) as file:
        head = bytearray(file.read(reader.records_offset))
    header = np.frombuffer(head, dtype_of("file_header"), 1)
    records = (reader.bytes_read - len(head)) // lib.RECORD_BYTES
    if read_header(reader.storage, reader.name).reserved_records > records:
        header["streams"] = _SEALED_ZERO  # their calls may use objects that were made since
    header["ending"] = _SEALED_ZERO  # exit handlers may yet release objects
    header["reserved_records"] = records
    return bytes(head)


def _blocks(storage: Storage, name: str, end: int, start: int = 0) -> Iterator[PackBlock]:
    """Blocks grow, so that damage to a small trace does not cost all of it either."""
    with storage.open(name) as file:
        file.seek(start)
        while start < end:
            data = file.read(min(max(start, _FIRST_BLOCK_BYTES), BLOCK_BYTES, end - start))
            if not data and isinstance(storage, Folder):
                return  # trimmed meanwhile
            if not data:
                raise ClshimError(f"{storage.path} is damaged, so it cannot be packed again")
            yield PackBlock(
                data, name.endswith(CALLS_SUFFIX) and start > 0 and len(data) % RECORD_BYTES == 0
            )
            start += len(data)


def _split(data: bytes) -> list[PackBlock]:
    return [
        PackBlock(data[at : at + BLOCK_BYTES], False) for at in range(0, len(data), BLOCK_BYTES)
    ]
