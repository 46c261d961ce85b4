"""Marks from inside and outside a program, and the window between two moments."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from clshim import units
from clshim.errors import ClshimError
from clshim.trace.format.calls import CallReader
from clshim.trace.format.header import UnreadableError
from clshim.trace.format.marks import read_marks
from clshim.trace.format.packets import ENDLESS
from clshim.trace.format.versions import open_reader
from clshim.trace.parts import Part
from clshim.trace.storage import Storage

OUTSIDE = "outside-"  # starts the key of a mark that `clshim mark` set
_MOST_LISTED = 24


@dataclass(frozen=True)
class Moment:
    time_ns: int
    text: str | None = None  # of a mark
    key: str | None = None  # tells marks apart in the names of files
    ticks: Mapping[str, int] = field(default_factory=dict)  # its exact place, by process

    def ticks_in(self, reader: CallReader) -> int:
        """The process's calls up to this time are before it."""
        header = reader.header
        elapsed = (self.time_ns - reader.start_ns) / header.tick_ns if header.tick_ns > 0 else 0
        by_time = header.start_ticks + int(min(elapsed, ENDLESS)) if elapsed > 0 else 0
        return min(max(self.ticks.get(reader.name, by_time), 0), ENDLESS - 1)

    def __str__(self) -> str:
        return units.duration(self.time_ns) if self.text is None else f"'{self.text}'"


class When(NamedTuple):
    """As a user wrote it: a mark's text or, failing that, a time."""

    text: str
    time_ns: int | None


@dataclass(frozen=True)
class Window:
    since: Moment | None = None  # None for the start of the trace
    until: Moment | None = None  # None for its end so far
    options: tuple[str, ...] = ()  # that choose it on a command line

    def holds(self, time_ns: int) -> bool:
        is_before = self.since is not None and time_ns < self.since.time_ns
        return not (is_before or (self.until and time_ns > self.until.time_ns))

    def __str__(self) -> str:
        if self.since and self.until:
            return f"between {self.since} and {self.until}"
        if self.since or self.until:
            return f"since {self.since}" if self.since else f"until {self.until}"
        return "while it was traced"


def outside_marks(storage: Storage, parts: list[Part], start_wall_ns: int | None) -> list[Moment]:
    """Each rank holds a copy, with the places in its own processes."""
    texts: dict[int, str] = {}
    ticks: dict[int, dict[str, int]] = {}
    for mark in (mark for part in parts for mark in read_marks(storage, part.folder)):
        texts[mark.wall_ns] = mark.text
        ticks.setdefault(mark.wall_ns, {}).update(mark.ticks)
    return [
        Moment(max(wall - (start_wall_ns or wall), 0), text, f"{OUTSIDE}{wall}", ticks[wall])
        for wall, text in texts.items()
    ]


def all_marks(storage: Storage, parts: list[Part], start_wall_ns: int | None) -> list[Moment]:
    """In order of time. It needs no replay."""
    marks = outside_marks(storage, parts, start_wall_ns)
    for name in (name for part in parts for name in part.files):
        with suppress(UnreadableError):
            reader = open_reader(storage, name, start_wall_ns)
            reader.read_notes()
            marks += [
                Moment(mark.time_ns, mark.text, f"inside-{mark.ticks}", {name: mark.ticks})
                for mark in reader.notes.marks
            ]
    return sorted(marks, key=lambda mark: mark.time_ns)


def find_window(marks: list[Moment], since: When | None, until: When | None) -> Window:
    """Of marks with one text, the window starts at the first and ends at the next."""
    start = _candidates(marks, since)[0] if since else None
    given = {"--since": since, "--until": until}
    options = tuple(f"{flag}={when.text}" for flag, when in given.items() if when)
    if not until:
        return Window(start, None, options)
    ends = _candidates(marks, until)
    later = (
        end for end in ends if not start or (end is not start and end.time_ns >= start.time_ns)
    )
    if not (end := next(later, None)):
        raise ClshimError(f"--until {ends[-1]} does not come after --since {start}")
    return Window(start, end, options)


def _candidates(marks: list[Moment], when: When) -> list[Moment]:
    if named := [mark for mark in marks if mark.text == when.text]:
        return named
    if when.time_ns is not None:
        return [Moment(when.time_ns)]
    known = f"its marks are {listed_marks(marks)}" if marks else "set one with `clshim mark`"
    raise ClshimError(
        f"'{when.text}' is neither a time, such as 1.5s, nor a mark of this trace: {known}"
    )


def listed_marks(marks: Iterable[Moment]) -> str:
    """The first and the last few, each with its time."""
    firsts: dict[str | None, Moment] = {}
    for mark in marks:
        firsts.setdefault(mark.text, mark)
    names = [f"{mark} ({units.duration(mark.time_ns)})" for mark in firsts.values()]
    if (more := len(names) - _MOST_LISTED) > 0:
        names[_MOST_LISTED // 2 : -_MOST_LISTED // 2] = [f"{more:,} more"]
    return ", ".join(names)
