"""A process's stacks as symbolized frames."""

from collections.abc import Iterator
from functools import lru_cache

from clshim.trace.format.notes import Notes, StackEntry
from clshim.trace.symbols.call_sites import call_site_of, is_users
from clshim.trace.symbols.frames import Frame, is_start_up
from clshim.trace.symbols.symbol_cache import SymbolCache

_USUAL_SITE_DEPTH = 2


class Stacks:
    def __init__(self, notes: Notes, symbols: SymbolCache) -> None:
        self.symbols = symbols
        self.frames = lru_cache(maxsize=4096)(self._frames)
        self._notes = notes
        self._near_sites: dict[tuple[bytes, int], Frame] = {}

    def symbolize_new_addresses(self) -> None:
        self.symbols.symbolize(self._notes.unsymbolized)
        self._notes.unsymbolized.clear()

    def site(self, stack: int) -> Frame | None:
        """The call site: the innermost frame that is the user's."""
        key = self._notes.innermost(stack, _USUAL_SITE_DEPTH)
        if key in self._near_sites:
            return self._near_sites[key]
        entries = self._notes.entries(stack)
        if not (entries and isinstance(entries[-1], Frame)):
            near = call_site_of(self._outside_opencl(entries[:_USUAL_SITE_DEPTH]))
            if near and is_users(near):
                self._near_sites[key] = near
                return near
        return call_site_of(self._outside_opencl(entries))

    def is_truncated(self, stack: int) -> bool:
        """Whether it was deeper than the shim records, so that its outer frames are missing."""
        return stack in self._notes.truncated_stacks

    def _frames(self, stack: int) -> tuple[Frame, ...]:
        """Innermost first, inlined ones included, without those that only start the thread."""
        entries = self._notes.entries(stack)
        frames = [frame for entry in entries for frame in self._frames_at(entry)]
        while len(frames) > 1 and is_start_up(frames[-1]):
            frames.pop()
        if entries and isinstance(entries[-1], Frame):
            return tuple(frame for frame in frames if not _is_interpreters(frame))
        return tuple(frames)

    def _outside_opencl(self, entries: list[StackEntry]) -> Iterator[Frame]:
        for entry in entries:
            if isinstance(entry, Frame) or (entry[0] and not entry[0].is_opencl):
                yield from self._frames_at(entry)

    def _frames_at(self, entry: StackEntry) -> tuple[Frame, ...]:
        if isinstance(entry, Frame):
            return (entry,)
        module, offset = entry
        return self.symbols.frames(module, offset) if module else (Frame(offset=offset),)


def _is_interpreters(frame: Frame) -> bool:
    """Native frames of Python itself say nothing where the Python frames follow."""
    name = (frame.module or "").rpartition("/")[2]
    return name.startswith(("python", "libpython"))
