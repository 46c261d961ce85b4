"""churn: a call site creates and releases like objects again and again, at a real cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.savings import object_type
from clshim.diagnose.stacks import StackTally
from clshim.model.columns import sums_by
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.tables import Kind, Origins
from clshim.opencl.functions import function_name
from clshim.opencl.types import noun

LEAST_CREATED = 8  # in one process, and half of them must only replace a like one
LEAST_NS, LEAST_SHARE = 50_000_000, 0.05
LEAST_NS_EACH = 2000  # below that, much of what is measured is the tracing
PROMINENT_SHARE = 0.1

_ADVICE = {
    "context": "Create one context, and keep it with its queues and programs for every call.",
    "queue": "Create the queue once, and keep it.",
    "kernel": "Create the kernel once for each thread, and only set its arguments anew.",
    "mem": "Create it once and write new contents into it, or keep released ones in a pool.",
}


@dataclass(frozen=True)
class Churn:
    """One call site's, in one process."""

    process: Process
    series: int
    origins: Origins
    run_ns: int

    @property
    def total_ns(self) -> int:
        return int(self.origins.lifecycle_ns.sum())

    @property
    def is_costly(self) -> bool:
        """One slow call, such as a driver's first, does not make it so."""
        repeated_ns = self.total_ns - int(self.origins.longest_ns.max())
        least_ns = max(LEAST_NS, LEAST_NS_EACH * int(self.origins.created.sum()))
        return repeated_ns >= max(least_ns, LEAST_SHARE * self.run_ns)


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = defaultdict(list)
    for process in model.processes:
        for churn in _churns(process):
            series = process.series[churn.series]
            if series.kind == Kind.CONTEXT or churn.is_costly:
                groups[series.site, series.kind].append(churn)
    return [_finding(group) for group in groups.values()]


def _churns(process: Process) -> Iterator[Churn]:
    origins = process.origins
    for series, _, created, replacements in sums_by(
        origins.series, origins.created, origins.replacements
    ):
        if created >= LEAST_CREATED and 2 * replacements >= created:
            own = origins[np.flatnonzero(origins.series == series)]
            yield Churn(process, series, own, _run_ns(process))


def _run_ns(process: Process) -> int:
    """From its first call to its last, or the time in calls where threads make that longer."""
    elapsed = process.totals.now_ns - int(process.samples.start_ns[0])
    return max(elapsed, int(process.function_tallies.total_ns.sum()), 1)


def _finding(group: list[Churn]) -> Finding:
    first = group[0]
    process, kind = first.process, object_type(first.process, first.series)
    origins = Origins.joined([each.origins for each in group])
    count, total_ns = int(origins.created.sum()), sum(each.total_ns for each in group)
    share = total_ns / sum(each.run_ns for each in group)
    about = "about " * bool(origins.is_estimated.any())
    call = function_name(int(first.origins.function[first.origins.created.argmax()]))
    size = int(origins.created_bytes.sum())
    evidence = [
        f"{int(origins.replacements.sum()):,} of them replaced a like one that had been released, "
        f"and at most {max(each.process.series[each.series].peak_count for each in group):,} "
        "lived at a time.",
        f"Each took {about}{units.duration(total_ns / count)} on average"
        + (f", for {units.size(size / count)}." if size else "."),
    ]
    return Finding(
        "churn",
        Severity.NOTE,
        f"{call} created {units.counted(count, noun(kind))}, mostly alike. Creating and releasing "
        f"them took {about}{units.duration(total_ns)}, "
        f"{f'{share:.0%}' if share >= 0.01 else 'under 1%'} of the time.",
        _ADVICE.get(kind, "Create it once, and keep it for reuse."),
        object=kind,
        count=count,
        call=call,
        site=process.sites[process.series[first.series].site],
        evidence=evidence,
        inference="Each context also needs its own queues and builds. On a GPU it takes far "
        "longer to create, and some drivers keep memory for each."
        if kind == "context"
        else None,
        stacks=_stacks(group).stacks(),
        details={"seconds": total_ns / 1e9, "share_of_time": share},
        subjects=[Subject(each.process.number, each.series) for each in group],
        is_prominent=share >= PROMINENT_SHARE,
    )


def _stacks(group: list[Churn]) -> StackTally:
    tally = StackTally()
    for churn in group:
        for origin in churn.origins:
            tally.add("created", churn.process, origin.stack, origin.created, origin.created_bytes)
    return tally
