"""Which ranks of a job a trace lacks."""

import itertools
import re
from collections.abc import Iterator

from clshim.diagnose.wording import listed
from clshim.model.model import Model


def gaps(model: Model) -> Iterator[tuple[str, str]]:
    """What is missing, and advice. A rank's folder, opened by itself, answers for that rank."""
    parts = {
        int(found[1]): part
        for part in model.parts
        if (found := re.fullmatch(r"rank-([0-9]{1,9})/", part.folder))
    }
    if not parts:
        return
    runs = {rank: part.run for rank, part in parts.items() if part.run}
    size = max((run.job_size or 0 for run in runs.values()), default=0)
    bounds = [-1, *sorted(parts), max(size, max(parts) + 1)]
    spans = [range(low + 1, high) for low, high in itertools.pairwise(bounds) if high > low + 1]
    if spans:
        yield (
            f"it holds nothing of {_named(spans)}" + (f" of the job's {size:,}" if size else ""),
            "Start every rank under `clshim trace`, with -o on a file system that all hosts "
            "share, and report once all have ended. To judge one rank, name its folder.",
        )
    silent = [rank for rank, run in runs.items() if not (run.end_wall_ns or parts[rank].files)]
    if silent:
        yield (
            f"it holds no call and no ending of {_named([range(n, n + 1) for n in silent])}",
            "Report again when the job has ended, and let clshim outlive the program.",
        )
    for rank, run in runs.items():
        if model.processes and not parts[rank].files and run.obstacles and not run.left_running:
            yield f"no call of rank {rank} was seen", f"Remove the cause. {run.obstacles[0]}"
    if len(jobs := {run.job for run in runs.values() if run.job}) > 1:
        yield f"its ranks are from {len(jobs)} different jobs", "Give each job its own -o."


def _named(spans: list[range]) -> str:
    names = [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans]
    return f"rank{'s' * (sum(map(len, spans)) > 1)} {listed(names)}"
