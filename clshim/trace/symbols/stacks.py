"""A process's stacks as named frames."""

from collections.abc import Iterator
from functools import lru_cache

from clshim.trace.format.notes import Notes, Place
from clshim.trace.symbols.call_sites import is_users, site_of
from clshim.trace.symbols.frames import Frame, is_start_up
from clshim.trace.symbols.symbol_cache import Names

_USUAL_SITE_DEPTH = 2


class Stacks:
    def __init__(self, notes: Notes, names: Names) -> None:
        self.names = names
        self.frames = lru_cache(maxsize=4096)(self._frames)
        self._notes = notes
        self._near_sites: dict[tuple[bytes, int], Frame] = {}

    def name_new_addresses(self) -> None:
        self.names.resolve(self._notes.unnamed)
        self._notes.unnamed.clear()

    def site(self, stack: int) -> Frame | None:
        """The innermost frame that is the user's."""
        key = self._notes.innermost(stack, _USUAL_SITE_DEPTH)
        if key in self._near_sites:
            return self._near_sites[key]
        places = self._notes.places(stack)
        if not (places and isinstance(places[-1], Frame)):
            near = site_of(self._outside_opencl(places[:_USUAL_SITE_DEPTH]))
            if near and is_users(near):
                self._near_sites[key] = near
                return near
        return site_of(self._outside_opencl(places))

    def is_truncated(self, stack: int) -> bool:
        """Whether it was deeper than the shim records, so that its outer frames are missing."""
        return stack in self._notes.truncated_stacks

    def _frames(self, stack: int) -> tuple[Frame, ...]:
        """Innermost first, inlined ones included, without those that only start the thread."""
        places = self._notes.places(stack)
        frames = [frame for place in places for frame in self._frames_at(place)]
        while len(frames) > 1 and is_start_up(frames[-1]):
            frames.pop()
        if places and isinstance(places[-1], Frame):
            return tuple(frame for frame in frames if not _is_interpreters(frame))
        return tuple(frames)

    def _outside_opencl(self, places: list[Place]) -> Iterator[Frame]:
        for place in places:
            if isinstance(place, Frame) or (place[0] and not place[0].is_opencl):
                yield from self._frames_at(place)

    def _frames_at(self, place: Place) -> tuple[Frame, ...]:
        if isinstance(place, Frame):
            return (place,)
        module, offset = place
        return self.names.frames(module, offset) if module else (Frame(offset=offset),)


def _is_interpreters(frame: Frame) -> bool:
    """Native frames of Python itself say nothing where the Python frames follow."""
    name = (frame.module or "").rpartition("/")[2]
    return name.startswith(("python", "libpython"))
