"""A trace's files as a pack is to hold them: with names, and consistent even while they grow."""

from collections.abc import Iterable, Iterator

import numpy as np

from clshim.errors import ClshimError
from clshim.trace.finish import symbolize_part
from clshim.trace.format.calls import CallReader
from clshim.trace.format.header import CALLS_SUFFIX, read_header
from clshim.trace.format.layout import dtype_of, lib
from clshim.trace.format.roster import ROSTER_BYTES, ROSTER_FILE, Roster, State
from clshim.trace.format.run import RUN_FILE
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
        if name in files:
            continue
        blocks = _blocks(storage, name, storage.size(name))
        # A run may end while we read its calls, and must not then look as if we had them all.
        files[name] = list(blocks) if name.endswith(RUN_FILE) else blocks
    for part in read_parts(storage):
        for reader in symbolize_part(storage, part):
            files[reader.name] = _process_blocks(reader)
        if not part.symbols.damage:
            files[part.folder + SYMBOLS_FILE] = _split(part.symbols.to_bytes())
    return dict(sorted(files.items(), key=lambda file: file[0].endswith(CALLS_SUFFIX)))


def _roster_blocks(storage: Storage, name: str, roster: Roster) -> list[PackBlock]:
    """A pack has no lock to ask, so its state says what the lock did."""
    state = State.OUTLIVED if roster.in_use and roster.state != State.CLOSED else roster.state
    with storage.open(name) as file:
        data = file.read(ROSTER_BYTES)
    return _split(state.packed() + data[len(state.packed()) :])


def _process_blocks(reader: CallReader) -> Iterator[PackBlock]:
    if reader.header.running:
        yield from _split(_unfinished_head(reader))
        yield from _blocks(
            reader.storage, reader.name, reader.bytes_read, reader.header.records_offset
        )
    else:
        yield from _blocks(reader.storage, reader.name, reader.storage.size(reader.name))


def _unfinished_head(reader: CallReader) -> bytes:
    """The header and slots of a process that ended, we know not how, where the reader stopped."""
    with reader.storage.open(reader.name) as file:
        head = bytearray(file.read(reader.header.records_offset))
    header = np.frombuffer(head, dtype_of("file_header"), 1)
    records = (reader.bytes_read - len(head)) // lib.RECORD_BYTES
    if read_header(reader.storage, reader.name).reserved_records > records:
        header["slots_used"] = _SEALED_ZERO  # their calls may use objects that were made since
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
