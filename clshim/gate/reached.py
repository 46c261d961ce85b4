"""Whether a new run came to the line of an old finding: if not, it cannot show a fix."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import count

from clshim.diagnose.finding import Finding
from clshim.gate.matching import CallSites, Likeness, file_name, without_spaces
from clshim.model.model import Model
from clshim.trace.symbols.frames import Frame
from clshim.trace.symbols.sources import read_lines
from clshim.trace.symbols.symbol_cache import KEPT_AROUND

_LINES_AT_ONCE = 10_000
_RADII = (KEPT_AROUND, 1, 0)  # how many neighbours tell equal lines apart; the most first

# With no source to read, a site counts as reached where the new run has as many that share these:
# it moved to another file or function, or its line was edited.
_WITH_SOURCE = (("call", "source"), ("call", "function"))
_WITHOUT_SOURCE = (("call", "file", "function"), ("call",))

_Context = tuple[str, ...]


@dataclass
class _Matches:
    """The lines of a file that have the same text and neighbours."""

    numbers: set[int] = field(default_factory=set)
    have_all_run: bool = True


class _SourceFile:
    """A file as the new run was built from it."""

    def __init__(self, lines: Mapping[int, str], lines_run: set[int]) -> None:
        self._lines_run = lines_run
        self._matches: dict[_Context, _Matches] = defaultdict(_Matches)
        for number in lines:
            for radius in _RADII:
                matches = self._matches[_context(lines, number, radius)]
                matches.numbers.add(number)
                matches.have_all_run &= number in lines_run

    def has_idle_line(self, excerpt: Mapping[int, str], number: int) -> bool:
        """Whether the old line of that number is still here, and made no call."""
        for radius in _RADII:
            if matches := self._matches.get(_context(excerpt, number, radius)):
                if radius == KEPT_AROUND and number in matches.numbers:
                    return number not in self._lines_run
                return not matches.have_all_run
        return False


class Reach:
    def __init__(self, old_sites: CallSites, new_model: Model, new_sites: CallSites) -> None:
        self._old, self._new = old_sites, new_sites
        self._started_ns = max((p.header.start_wall_ns for p in new_model.processes), default=0)
        self._lines_run: dict[str, set[int]] = defaultdict(set)
        self._paths: dict[str, set[str]] = defaultdict(set)  # by a file's name
        for site in new_sites.frames():
            if site.file and site.line:
                self._lines_run[site.file].add(site.line)
                self._paths[file_name(site)].add(site.file)
        self._file = cache(self._read_file)

    def missed(self, finding: Finding) -> bool:
        """Whether its line made no call in the new run, and is not known to be gone."""
        located, site = self._old.locate(finding), finding.site
        if not site or not located.alike:
            return False
        excerpt = _squeezed(dict(self._old.excerpt(finding)))
        if not excerpt or not site.file or not site.line:
            return not self._has_as_many(located.likeness, _WITHOUT_SOURCE)
        paths = self._paths_for(site)
        if not paths and self._has_as_many(located.likeness, _WITH_SOURCE):
            return False
        files = [file for path in paths or [site.file] if (file := self._file(path))]
        if not files:
            return not self._has_as_many(located.likeness, _WITH_SOURCE)
        return any(file.has_idle_line(excerpt, site.line) for file in files)

    def _paths_for(self, site: Frame) -> list[str]:
        """The new run may have been built in another folder."""
        paths = self._paths.get(file_name(site), set())
        return [site.file] if site.file in paths else sorted(paths)

    def _has_as_many(self, likeness: Likeness, choices: tuple[tuple[str, ...], ...]) -> bool:
        return any(
            self._new.count(likeness, fields) >= self._old.count(likeness, fields)
            for fields in choices
        )

    def _read_file(self, path: str) -> _SourceFile | None:
        """None where it is missing, or was edited after the new run began."""
        lines: dict[int, str] = {}
        for first in count(1, _LINES_AT_ONCE):
            more = read_lines(path, range(first, first + _LINES_AT_ONCE), self._started_ns)
            if not more:
                break
            lines |= more
        return _SourceFile(_squeezed(lines), self._lines_run[path]) if lines else None


def _squeezed(lines: Mapping[int, str]) -> dict[int, str]:
    return {number: without_spaces(text) for number, text in lines.items()}


def _context(lines: Mapping[int, str], number: int, radius: int) -> _Context:
    return tuple(lines.get(each, "") for each in range(number - radius, number + radius + 1))
