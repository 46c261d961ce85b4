"""PyOpenCL's MemoryPool and SVMPool, which pass blocks between lines without an OpenCL call."""

import re

from clshim.diagnose.finding import Finding
from clshim.diagnose.trends.peaks import Peak
from clshim.model.process import Process
from clshim.model.tables import Kind

_POOLS: dict[int, str] = {Kind.MEM: "MemoryPool", Kind.SVM: "SVMPool"}
_EXTENSION = re.compile(r"/pyopencl/_cl\.[^/]*so$")
_CONSTRUCTS = re.compile(r"\b(Buffer|Image|SVMAllocation)\(")
_CALLS_ALLOCATOR = re.compile(r"(pool|allocator)\w*(\.allocate)?\(", re.IGNORECASE)
_LEAST_TELLING, _STEP = 127, 8  # from this size up, a pool's are one short of a multiple of that
_USUAL_LEADING_BITS, _MOST_LEADING_BITS = 5, 9


def pool_of(peak: Peak) -> str | None:
    return pool_behind(peak.process, peak.series)


def pool_behind(process: Process, series: int) -> str | None:
    """The name of the pool's class, if a pool seems to have asked for a series' blocks.

    Wheels are stripped, so the Python line that asked and the sizes have to show it.
    """
    row = process.series[series]
    pool = _POOLS.get(row.kind)
    if not pool or not _is_rounded(row.largest):
        return None
    origins = process.origins[process.origins.series == series]
    frames = process.frames(origins[0].stack) if len(origins) else ()
    if not (frames and _EXTENSION.search(frames[0].module or "")):
        return None
    asker = next((frame for frame in frames if frame.module is None), None)
    line = (asker and process.part.symbols.source_line(asker)) or ""
    if _CONSTRUCTS.search(line):
        return None
    are_all_rounded = not ((origins.created_bytes + origins.created) % _STEP).any()
    if not (_CALLS_ALLOCATOR.search(line) or (are_all_rounded and row.largest >= _LEAST_TELLING)):
        return None
    return pool


def _is_rounded(size: int) -> bool:
    """A few leading bits, and then only ones."""
    leading = (size + 1) // ((size + 1) & -(size + 1))
    if size < _LEAST_TELLING:
        return leading.bit_length() <= _USUAL_LEADING_BITS
    return (size + 1) % _STEP == 0 and leading.bit_length() <= _MOST_LEADING_BITS


def explain_pool(finding: Finding, pool: str) -> None:
    finding.details["pool"] = pool
    finding.message = f"{finding.message.removesuffix('.')}, probably through a PyOpenCL {pool}."
    finding.evidence.append(f"Their sizes fit the way in which a {pool} rounds its blocks.")
    finding.inference = (
        f"This line may be innocent: it only found the {pool} empty. A block that it gives back "
        f"goes to whichever line asks next, and that one may keep it. {finding.inference or ''}"
    ).strip()
    finding.advice = (
        "To find the line that keeps them, trace once without the pool (allocator=None, or the "
        "allocator that the pool wraps). If pool.held_blocks rises, and not pool.active_blocks, "
        "the pool itself keeps them: call pool.free_held()."
    )
