"""How a finding's objects and bytes are shared among processes."""

from collections import Counter
from collections.abc import Iterable

from clshim.model.process import Process


def process_shares(amounts: Iterable[tuple[Process, int, int]]) -> dict[str, object]:
    """For a finding's details, from counts and bytes. The worst comes first."""
    counts: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    for process, count, size in amounts:
        counts[process.number] += int(count)
        sizes[process.number] += int(size)
    numbers = sorted(counts, key=lambda number: (-sizes[number], -counts[number], number))
    shares = [{"process": each, "count": counts[each], "bytes": sizes[each]} for each in numbers]
    return {"shares": shares} if len(shares) > 1 else {}
