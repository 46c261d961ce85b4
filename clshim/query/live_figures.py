"""What a program holds at one moment, and how fast that changes."""

from collections import defaultdict
from dataclasses import dataclass, field

from clshim.model.columns import tuples
from clshim.model.process import Process
from clshim.model.tables import Kind, SeriesTable
from clshim.opencl.types import OBJECT_TYPES

ALL_SITES = -1
KIND_NAMES = dict(enumerate(OBJECT_TYPES))
KIND_NAMES |= {Kind.MAPPING: "mapping", Kind.BACKLOG: "backlog"}

Key = tuple[int, int]  # a key of KIND_NAMES, and a call site or ALL_SITES


@dataclass(frozen=True)
class Level:
    count: float = 0
    bytes: float = 0
    created: float = 0

    def plus(self, other: "Level", times: float = 1) -> "Level":
        return Level(
            self.count + times * other.count,
            self.bytes + times * other.bytes,
            self.created + times * other.created,
        )


@dataclass
class Figures:
    """Amounts, or else their changes per second."""

    calls: float = 0
    host_bytes: float | None = None
    levels: defaultdict[Key, Level] = field(default_factory=lambda: defaultdict(Level))

    def add(self, key: Key, level: Level) -> None:
        self.levels[key] = self.levels[key].plus(level)

    def add_process(self, process: Process) -> None:
        """`process.series` would close a sample of the timelines at each refresh."""
        series = SeriesTable(process.replay.table("series"))
        series = series[(series.kind != Kind.LAUNCHES) & (series.created > 0)]
        columns = series.kind, series.site, series.count, series.bytes, series.created
        for kind, site, *amounts in tuples(*columns):
            self.add((kind, site), Level(*amounts))
            self.add((kind, ALL_SITES), Level(*amounts))

    @property
    def bytes(self) -> float:
        totals = [(kind, ALL_SITES) for kind in range(len(OBJECT_TYPES))]
        return sum(self.levels[key].bytes for key in totals if key in self.levels)

    def types(self) -> list[Key]:
        """Every type that was created, and mappings and backlog where there are any."""
        totals = sorted(key for key in self.levels if key[1] == ALL_SITES)
        return [key for key in totals if key[0] < len(OBJECT_TYPES) or self.levels[key].count]

    def sites(self, rates: "Figures") -> list[Key]:
        """Those that hold anything: the growing first, then by their share of bytes or objects."""
        held = {key: level for key, level in self.levels.items() if key[1] != ALL_SITES}
        held = {key: level for key, level in held.items() if level.count or level.bytes}
        all_objects = sum(level.count for level in held.values()) or 1
        all_bytes = sum(level.bytes for level in held.values()) or 1

        def rank(key: Key) -> tuple[bool, float]:
            level, rate = held[key], rates.levels[key]
            share = max(level.count / all_objects, level.bytes / all_bytes)
            return rate.count > 0 or rate.bytes > 0, share

        return sorted(held, key=rank, reverse=True)

    def rates_since(self, earlier: "Figures", seconds: float) -> "Figures":
        rates = Figures(calls=(self.calls - earlier.calls) / seconds)
        if self.host_bytes and earlier.host_bytes:
            rates.host_bytes = (self.host_bytes - earlier.host_bytes) / seconds
        for key, level in self.levels.items():
            change = level.plus(earlier.levels.get(key, Level()), times=-1)
            rates.levels[key] = Level().plus(change, times=1 / seconds)
        return rates
