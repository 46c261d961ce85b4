"""slowdown: a loop's iterations take longer and longer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.trends.accumulation import accumulation_of
from clshim.diagnose.trends.forecast import rounded
from clshim.diagnose.trends.kernel_times import KernelChange, kernel_changes
from clshim.diagnose.trends.slowing_loops import Loop, slowing_loops
from clshim.diagnose.wording import place
from clshim.model.device_time import INSTRUMENT
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.opencl.functions import function_name

_LEAST_OVERLAP = 0.7
_LEAST_SHARE_IN_CALL = 1 / 3
_LEAST_SHARE_IN_KERNELS = 1 / 2  # of the extra time, to blame them
_MOST_SHARE_IN_STEADY_KERNELS = 1 / 5


@dataclass(frozen=True)
class _Slowed:
    process: Process
    loop: Loop
    pile: Finding | None  # what grows with it
    piled: int  # objects, during the loop

    @property
    def share_in_call(self) -> float:
        """Of the time that an iteration gained."""
        gained = float(self.loop.quick_ns[-1] - self.loop.quick_ns[0])
        return self.loop.added_in_call_ns / max(gained, self.loop.added_in_call_ns, 1)


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    piles: dict[int, dict[int | None, Finding]] = defaultdict(dict)
    for finding in earlier:
        for subject in finding.subjects if finding.rule.fate else ():
            piles[subject.process][subject.series] = finding
    groups = defaultdict(list)
    for process in model.processes:
        for loop in _one_per_loop(slowing_loops(process)):
            slowed = _with_pile(process, loop, piles[process.number])
            groups[process.site_id(loop.stack)].append(slowed)
    return [_finding(group) for group in groups.values()]


def _one_per_loop(loops: list[Loop]) -> Iterator[Loop]:
    """Every call of a loop sees it slow down. Keep the one that gained the most time itself."""
    kept: list[Loop] = []
    for loop in sorted(loops, key=lambda each: -each.added_in_call_ns * each.iterations):
        if not any(
            other.tid == loop.tid and loop.overlap(other.first_call, other.last_call) > 1 / 2
            for other in kept
        ):
            kept.append(loop)
            yield loop


def _with_pile(process: Process, loop: Loop, piles: dict[int | None, Finding]) -> _Slowed:
    trends = [
        pile.trend for row in piles if row is not None and (pile := accumulation_of(process, row))
    ]
    rises = [
        (round(trend.per_call * overlap * (loop.last_call - loop.first_call)), trend.series)
        for trend in trends
        if (overlap := loop.overlap(trend.start_call, trend.start_call + trend.calls))
        >= _LEAST_OVERLAP
    ]
    piled, series = max(rises, default=(0, None))
    return _Slowed(process, loop, piles[series] if rises else None, piled)


def _finding(group: list[_Slowed]) -> Finding:
    worst = max(group, key=lambda each: (each.pile is not None, each.loop.lost_ns))
    process, loop = worst.process, worst.loop
    call = function_name(int(process.stack_tallies.function[loop.stack]))
    first, last = (units.duration(float(each)) for each in loop.median_ns[[0, -1]])
    tally = StackTally()
    for each in group:
        tally.add("called", each.process, each.loop.stack, each.loop.iterations)
    finding = Finding(
        "slowdown",
        Severity.NOTE,
        f"A loop's iterations became {loop.factor:,.1f} times slower over "
        f"{units.counted(loop.iterations, 'iteration')}, from {first} to {last}.",
        "If the iterations should cost the same, profile an early one against a late one.",
        count=sum(each.loop.iterations for each in group),
        call=call,
        site=process.site(loop.stack),
        evidence=[
            _where_time_goes(worst, call),
            "The calls, work-items and bytes per iteration did not grow with it. The loop lost "
            f"about {units.duration(loop.lost_ns)} in all.",
        ],
        inference="No OpenCL objects piled up meanwhile. The kernel or the host may have more to "
        "do each time, or the machine got busier.",
        stacks=tally.stacks(),
        details={
            "factor": rounded(loop.factor),
            "first_iteration_ns": int(loop.median_ns[0]),
            "last_iteration_ns": int(loop.median_ns[-1]),
            "grows_with": None,
        },
        subjects=[Subject(each.process.number, stack=each.loop.stack) for each in group],
    )
    changes = kernel_changes(process, loop)
    gained_ns = float(loop.median_ns[-1] - loop.median_ns[0])
    share = sum(change.gained_ns for change in changes) / gained_ns
    if share >= _LEAST_SHARE_IN_KERNELS:
        _blame_kernel(finding, changes[0])
        return finding
    if changes:
        _clear_kernels(finding, worst, changes, share <= _MOST_SHARE_IN_STEADY_KERNELS)
    elif process.totals.launches and INSTRUMENT not in process.notes.instruments:
        finding.advice += " --device-time tells a slower kernel from a slower driver."
    if worst.pile:
        _tie(finding, worst.pile, worst)
    return finding


def _blame_kernel(finding: Finding, change: KernelChange) -> None:
    finding.evidence.append(
        f"On the device, the kernel {change.name} went from {units.duration(change.first_ns)} "
        f"to {units.duration(change.last_ns)} per iteration."
    )
    finding.inference = (
        "The kernel got slower, and not the driver: its data or arguments give it more to do, or "
        "the device is throttled or shared."
    )
    finding.advice = f"Compare what {change.name} is given in an early and in a late iteration."
    finding.details |= {"slower": "kernel", "kernel": change.name}


def _clear_kernels(
    finding: Finding, slowed: _Slowed, changes: list[KernelChange], are_steady: bool
) -> None:
    first = units.duration(sum(change.first_ns for change in changes))
    last = units.duration(sum(change.last_ns for change in changes))
    finding.evidence.append(
        f"On the device, its kernels took {first} per iteration at first, and {last} at the end."
    )
    if not are_steady:
        return
    is_in_call = slowed.share_in_call >= _LEAST_SHARE_IN_CALL
    finding.inference = "The kernels do not explain it. " + (
        "The driver got slower, or the call waits for something else, such as a transfer."
        if is_in_call
        else "The host has more to do each time, or the machine got busier."
    )
    finding.details["slower"] = "driver" if is_in_call else "host"


def _where_time_goes(slowed: _Slowed, call: str) -> str:
    if slowed.share_in_call < _LEAST_SHARE_IN_CALL:
        return "No single call accounts for the extra time: it is spread out, or between calls."
    first, last = (units.duration(float(each)) for each in slowed.loop.quick_call_ns[[0, -1]])
    is_estimated = slowed.process.stack_tallies.estimated[slowed.loop.stack]
    return (
        f"The extra time is spent in {call}: even its faster calls went from {first} to {last}"
        + (", where the quickest durations are estimated from a sample." if is_estimated else ".")
    )


def _tie(slowdown: Finding, pile: Finding, slowed: _Slowed) -> None:
    """Say in both findings that they belong together."""
    thing = pile.unit
    cause = f"the {pile.kind} in {place(pile.site)}"
    gained_ns = float(slowed.loop.median_ns[-1] - slowed.loop.median_ns[0])
    each_ns = gained_ns / max(0.9 * slowed.piled, 1)  # the two tenths' middles are 90% apart
    slowdown.severity, slowdown.object = Severity.WARNING, pile.object
    slowdown.evidence.append(
        f"Meanwhile {cause} piled up about {units.counted(slowed.piled, thing)}: an iteration "
        f"took {units.duration(each_ns)} longer for each of them."
    )
    slowdown.inference = f"Something, most likely the driver, scans all these {thing}s each time."
    slowdown.advice = f"Fix {cause}; the slowdown should go with it."
    slowdown.details["grows_with"] = {
        "kind": pile.kind,
        "object": pile.object,
        "count": pile.count,
        "site": place(pile.site),
    }
    factor = slowdown.details["factor"]
    pile.evidence.append(
        f"As they piled up, the loop in {place(slowdown.site)} became {factor:,.1f} times slower: "
        "see the slowdown."
    )
    pile.details["slowdown_factor"] = max(factor, pile.details.get("slowdown_factor", 0))
