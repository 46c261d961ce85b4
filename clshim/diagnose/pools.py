"""PyOpenCL's MemoryPool and SVMPool, which pass blocks between lines without an OpenCL call."""

import re

from clshim.diagnose.finding import Finding
from clshim.diagnose.trends.peaks import Peak
from clshim.model.process import Process
from clshim.model.tables import Kind

_EXTENSION = re.compile(r"/pyopencl/_cl\.[^/]*so$")
_STEP = 8  # from 128 bytes up, a pool's sizes are one short of a multiple of this
_MOST_LEADING_BITS = 9


def pool_of(peak: Peak) -> str | None:
    return pool_behind(peak.process, peak.series)


def pool_behind(process: Process, series: int) -> str | None:
    """The name of the pool's class, if a pool asked for a series' blocks.

    Wheels are stripped, so its sizes have to show it: a few leading bits, and then only ones.
    """
    row = process.series[series]
    rounded = row.largest + 1
    if rounded % _STEP or (rounded // (rounded & -rounded)).bit_length() > _MOST_LEADING_BITS:
        return None
    origins = process.origins[process.origins.series == series]
    if ((origins.created_bytes + origins.created) % _STEP).any():
        return None
    if not any(
        _EXTENSION.search(frame.module or "") for frame in process.frames(origins[0].stack)[:1]
    ):
        return None
    return {Kind.MEM: "MemoryPool", Kind.SVM: "SVMPool"}.get(Kind(row.kind))


def explain_pool(finding: Finding, pool: str) -> None:
    finding.details["pool"] = pool
    finding.message = f"{finding.message.removesuffix('.')}, through a PyOpenCL {pool}."
    finding.evidence.append(f"Their sizes are those to which a {pool} rounds its blocks.")
    finding.inference = (
        f"This line may be innocent: it only found the {pool} empty. A block that it gives back "
        f"goes to whichever line asks next, and that one may keep it. {finding.inference or ''}"
    ).strip()
    finding.advice = (
        "To find the line that keeps them, trace once without the pool (allocator=None, or the "
        "allocator that the pool wraps). If pool.held_blocks rises, and not pool.active_blocks, "
        "the pool itself keeps them: call pool.free_held()."
    )
