"""PID-N.TICKS-PACKETS.shortcut: a checkpoint whose calls are still there, to spare replaying them.

Nothing depends on one, so any that is in doubt is ignored.
"""

import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clshim._replay import __file__ as replay_library
from clshim.trace.format.checkpoint import (
    Checkpoint,
    DamagedCheckpointError,
    encode,
    read_checkpoint,
)
from clshim.trace.format.header import Header
from clshim.trace.storage import Storage

SHORTCUT_SUFFIX = ".shortcut"
_NAME = re.compile(r"((?:.*/)?\d+-\d+)\.(\d{1,20})-(\d{1,15})\.shortcut")


class Shortcut(NamedTuple):
    process: str  # the name of its process's file, less the suffix
    ticks: int  # it stands for all calls up to then
    packets: int  # that those fill, in all streams

    @property
    def name(self) -> str:
        return f"{self.process}.{self.ticks}-{self.packets}{SHORTCUT_SUFFIX}"


def shortcuts_among(names: Iterable[str]) -> list[Shortcut]:
    """By process, oldest first."""
    matches = filter(None, map(_NAME.fullmatch, names))
    return sorted(Shortcut(match[1], int(match[2]), int(match[3])) for match in matches)


def encode_shortcut(checkpoint: Checkpoint, header: Header) -> bytes:
    return encode(checkpoint._replace(facts=checkpoint.facts | {"replay": _replay_crc()}), header)


def read_shortcut(storage: Storage, shortcut: Shortcut, header: Header) -> Checkpoint | None:
    with suppress(DamagedCheckpointError, OSError):
        found = read_checkpoint(storage, shortcut.name, header)
        if found and found.facts.get("replay") == _replay_crc():
            return found if found.facts["ticks"] == shortcut.ticks else None
    return None


@cache
def _replay_crc() -> int:
    """Another build of the replay may make more of the same calls."""
    return zlib.crc32(Path(replay_library).read_bytes())
