"""Gathers a finding's stacks from all its processes."""

from collections import Counter
from collections.abc import Iterable

from clshim.diagnose.finding import Stack
from clshim.model.process import Process
from clshim.trace.symbols.frames import Frame

MOST_STACKS = 2000  # for each role; the rest are listed by their site alone


class StackTally:
    def __init__(self) -> None:
        self._counts: dict[str, Counter[tuple[Process, int]]] = {}
        self._bytes: Counter[tuple[str, Process, int]] = Counter()

    def add(self, role: str, process: Process, stack: int, count: int = 1, size: int = 0) -> None:
        if count:
            self._counts.setdefault(role, Counter())[process, int(stack)] += int(count)
            self._bytes[role, process, int(stack)] += int(size)

    def stacks(self) -> list[Stack]:
        """By role, in the order added; then the most frequent first."""
        return [stack for role in self._counts for stack in self._merged(role)]

    def _merged(self, role: str) -> Iterable[Stack]:
        merged: dict[object, Stack] = {}
        for rank, ((process, stack), count) in enumerate(self._counts[role].most_common()):
            site = process.site(stack)
            frames = process.frames(stack) if rank < MOST_STACKS else (site,) if site else ()
            is_truncated = rank >= MOST_STACKS or process.stacks.is_truncated(stack)
            key = tuple(map(_line, frames)), is_truncated
            size = self._bytes[role, process, stack]
            if same := merged.get(key):
                count, size, frames = same.count + count, same.bytes + size, same.frames
            merged[key] = Stack(role, count, frames, site, size, is_truncated)
        return sorted(merged.values(), key=lambda stack: -stack.count)


def _line(frame: Frame) -> object:
    """Functions that share a line, such as a template's instances, are kept separate."""
    return frame.location, frame.line and frame.function
