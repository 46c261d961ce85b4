"""What is done to a trace once its program has ended."""

import os
from contextlib import suppress
from pathlib import Path

from clshim.trace.format.calls import CallReader
from clshim.trace.format.header import UnreadableError
from clshim.trace.format.layout import lib
from clshim.trace.parts import Part, read_parts
from clshim.trace.storage import Folder, Storage
from clshim.trace.symbols.call_sites import is_users


def finish(folder: Path) -> list[str]:
    """Trim the files and save the symbols. Gives a sentence for each early stop of recording."""
    storage = Folder(folder)
    stops = []
    for part in read_parts(storage, just_ended=True):
        readers = symbolize_part(storage, part)
        for reader in readers:
            _trim(reader)
        with suppress(OSError):  # on a full disk, a report will still find them in the binaries
            part.symbols.save()
        stops += [
            f"Recording stopped early: {r.header.stopped}." for r in readers if r.header.stopped
        ]
        if len(readers) < len(part.files):
            stops.append("A process could not start recording.")
        stops += [f"{text[0].upper()}{text[1:]}." for _, text in part.unrecorded[:1]]
    return list(dict.fromkeys(stops))


def symbolize_part(storage: Storage, part: Part) -> list[CallReader]:
    """Symbolize every frame of the part's processes, and keep the user's source lines."""
    readers = []
    for name in part.files:
        with suppress(UnreadableError):
            readers.append(CallReader(storage, name))
    frames = set()
    for reader in readers:
        for _ in reader.chunks():
            pass
        unsymbolized = reader.notes.unsymbolized
        part.symbols.symbolize(unsymbolized)
        frames |= reader.notes.python_frames
        for module, offsets in unsymbolized.items():
            frames.update(*(part.symbols.frames(module, offset) for offset in offsets))
    part.symbols.started_ns = max((reader.header.start_wall_ns for reader in readers), default=None)
    part.symbols.keep_source(filter(is_users, frames))
    return readers


def _trim(reader: CallReader) -> None:
    header, path = reader.header, reader.storage.path / reader.name
    size = header.records_offset + header.reserved_records * lib.RECORD_BYTES
    with suppress(OSError):  # a process that writes past the end of its file dies of SIGBUS
        if header.unmapped and not header.running and size < path.stat().st_size:
            os.truncate(path, size)
