"""host-growth: host memory keeps climbing beyond what live OpenCL objects explain."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.kinds import Tag
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.trends.forecast import rounded
from clshim.diagnose.trends.host_allocator import Allocator, allocator_of, say_why_unknown
from clshim.diagnose.trends.host_growth_detection import HostTrend, Unexplained
from clshim.diagnose.trends.host_memory import host_bytes_at, machine_bytes
from clshim.diagnose.trends.host_suspects import Suspect, suspect_of
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.tables import Kind
from clshim.opencl.functions import FUNCTIONS
from clshim.opencl.types import OBJECT_TYPES

_MANY_CONTEXTS = 8
_MOSTLY = 0.6
_READING = [n for n, function in FUNCTIONS.items() if function.name.startswith("clEnqueueRead")]
_COPYING = [n for n, function in FUNCTIONS.items() if "Memcpy" in function.name]


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    hoarding = {s.process for f in earlier if f.has(Tag.OBJECTS | Tag.HELD) for s in f.subjects}
    groups = defaultdict(list)
    for process in model.processes:
        contexts = process.totals.created[Kind.CONTEXT]
        if process.number in hoarding and contexts >= _MANY_CONTEXTS:
            continue  # its objects may keep released contexts alive, and those are large
        unexplained = Unexplained(process)
        trend = unexplained.trend()
        if trend and trend.bytes - _explained_by_checks(process) < trend.least_bytes:
            continue
        suspect = suspect_of(unexplained, trend) if trend else None
        allocator = allocator_of(unexplained, trend) if trend else None
        if allocator and allocator.is_covered_by(earlier):
            continue
        if trend and suspect and (finding := _finding(unexplained, trend, suspect, allocator)):
            if process.number in hoarding and _freed_bytes(process) >= trend.bytes:
                finding.severity = Severity.NOTE
                finding.inference = (
                    "The objects that pile up may keep the allocator from reusing the memory of "
                    "released buffers. Fix those first."
                )
            groups[finding.site].append((finding, process, suspect, allocator))
    return [_merged(group) for group in groups.values()]


def _explained_by_checks(process: Process) -> int:
    """What --check took for itself, and what it reports as a driver-leak."""
    notes = process.notes.check
    return notes.peak_overhead + sum(kept.bytes for kept in notes.undestroyed)


def _merged(group: list[tuple[Finding, Process, Suspect, Allocator | None]]) -> Finding:
    findings, tally = [finding for finding, *_ in group], StackTally()
    for finding, process, suspect, allocator in group:
        if allocator:
            allocator.add_stacks(tally)
        else:
            tally.add("called", process, suspect.stack, max(suspect.calls, 1), finding.bytes or 0)
    worst = max(findings, key=lambda finding: (finding.severity, finding.bytes))
    size = sum(finding.bytes or 0 for finding in findings)
    if len(group) > 1:
        worst.evidence.append(
            f"{len(group)} processes grew like this, by {units.size(size)} in all."
        )
    subjects = [subject for finding in findings for subject in finding.subjects]
    return replace(worst, bytes=size, stacks=tally.stacks(), subjects=subjects)


def _finding(
    unexplained: Unexplained, trend: HostTrend, suspect: Suspect, allocator: Allocator | None
) -> Finding | None:
    process = unexplained.process
    untouched, maybe_untouched = _untouched_bytes(process, trend)
    if trend.bytes - untouched < trend.least_bytes:
        return None
    within_calls, between_calls = unexplained.shares_by_place(trend)
    keeps_results = not trend.is_one_pass and _matches_what_was_read(process, suspect)
    is_programs = between_calls > _MOSTLY or (keeps_results and within_calls <= _MOSTLY)
    if allocator:
        within_calls = between_calls = 0  # these only hint at what has been measured
        is_programs = not allocator.is_driver
        keeps_results &= is_programs
    if is_programs:
        suspect = replace(suspect, bytes_per_work_item=0)

    finding = _describe(process, trend, suspect)
    if within_calls > _MOSTLY:
        finding.evidence.append("Most of it appeared while the program was inside OpenCL calls.")
    if between_calls > _MOSTLY:
        finding.evidence.append(
            "Most of it appeared between OpenCL calls, with no command pending."
        )
        finding.inference = "The program itself keeps host memory in each iteration of this loop."
    if allocator:
        allocator.name_in(finding)
    else:
        say_why_unknown(finding, process)
    may_be_buffers = trend.bytes - maybe_untouched < trend.least_bytes and not allocator
    if may_be_buffers and not trend.cut_short_in:
        finding.severity = Severity.NOTE
        finding.inference = (
            "The device's buffers are host memory, and take it up only on first use."
        )
    elif keeps_results:
        finding.severity = Severity.NOTE
        finding.inference = "It matches what the program read back: it may just keep its results."
    return finding


def _describe(process: Process, trend: HostTrend, suspect: Suspect) -> Finding:
    comes_back = _comes_back(process, trend)
    finding = Finding(
        "host-growth",
        Severity.NOTE if comes_back else Severity.WARNING,
        _message(trend, suspect),
        "Look for a host allocation in this loop that is never freed.",
        bytes=int(trend.whole_bytes),
        call=suspect.call,
        site=process.site(suspect.stack),
        evidence=[_extent(process, trend), _fate(trend, comes_back)],
        inference="The program or the driver keeps host memory in each iteration. This call site "
        "is the likeliest: the trace does not record host allocations.",
        details={
            "bytes_per_call": round(suspect.bytes_per_call),
            "comes_back": comes_back,
            "machine_memory_bytes": machine_bytes(process) or None,
        },
        subjects=[Subject(process.number, suspect.series, time_ns=trend.end_ns)],
    )
    if suspect.bytes_per_work_item:
        _blame_work_items(finding, process, trend, suspect)
    else:
        _say_when_full(finding, process, trend, suspect)
    return finding


def _untouched_bytes(process: Process, trend: HostTrend) -> tuple[float, float]:
    """Buffers take host memory only once written: those that surely had not yet, and that may."""
    samples = process.samples
    before = samples[: np.searchsorted(samples.start_ns, trend.start_ns, side="right")]
    shared = any(each.shares_host_memory or each.type == "CPU" for each in process.devices)
    size = int(before.most_bytes[-1] + before.most_backlog_bytes[-1]) if len(before) else 0
    if not (shared and size):
        return 0, 0
    created_ns = before.start_ns[np.argmax(before.most_bytes > 0)]
    resident = float(np.diff(host_bytes_at(process, [created_ns, trend.start_ns]))[0])
    return size if resident < 0.9 * size else 0, size


def _freed_bytes(process: Process) -> float:
    is_object = process.series.kind[process.origins.series] < len(OBJECT_TYPES)
    return float(process.origins.created_bytes[is_object].sum()) - process.totals.bytes


def _comes_back(process: Process, trend: HostTrend) -> bool:
    """Before the last command has finished: what the teardown returns comes too late."""
    if trend.cut_short_in or not trend.is_one_pass:
        return False
    host, samples = process.host_memory, process.samples
    last_wait_ns = samples.end_ns[np.searchsorted(samples.waits, samples.waits[-1])]
    first, last = np.searchsorted(host.time_ns, [trend.end_ns, max(last_wait_ns, trend.end_ns)])
    half_way = host_bytes_at(process, trend.start_ns) + trend.bytes / 2
    return bool((host.bytes[first : last + 1] < half_way).any())


def _matches_what_was_read(process: Process, suspect: Suspect) -> bool:
    moved = process.function_tallies.moved_bytes
    is_mapping = process.series.kind[process.origins.series] == Kind.MAPPING
    read = float(moved[_READING].sum())
    # The trace does not tell which of these went towards the host.
    either_way = float(moved[_COPYING].sum() + process.origins.created_bytes[is_mapping].sum())
    kept = suspect.bytes_per_call * suspect.calls
    return 0.75 * (read or either_way / 3) <= kept <= 1.25 * (read + either_way)


def _message(trend: HostTrend, suspect: Suspect) -> str:
    about = "at least" if trend.cut_short_in else "about"
    if suspect.bytes_per_work_item:
        pace = f"{units.size(suspect.bytes_per_work_item)} per work-item of {_kernel(suspect)}"
        pace += "" if trend.is_one_pass else f", or {units.size(suspect.bytes_per_call)} per launch"
    else:
        pace = f"{units.size(suspect.bytes_per_call)} per call of {suspect.call}"
    return (
        f"Host memory grew by {units.size(trend.whole_bytes)} that no live "
        f"OpenCL object explains: {about} {pace}."
    )


def _kernel(suspect: Suspect) -> str:
    return f"the kernel {suspect.kernel}" if suspect.kernel else "a kernel"


def _extent(process: Process, trend: HostTrend) -> str:
    first, last = host_bytes_at(process, [trend.start_ns, trend.end_ns]).tolist()
    subject = "From the second launch on, it" if trend.first_pass_bytes else "It"
    return (
        f"{'In one of the passes, it' if trend.other_passes_bytes else subject} went from "
        f"{units.size(first)} to {units.size(last)} in "
        f"{units.duration(trend.end_ns - trend.start_ns)}, while OpenCL's objects never held more "
        f"than {units.size(process.totals.peak_bytes)}."
    )


def _fate(trend: HostTrend, comes_back: bool) -> str:
    if trend.cut_short_in:
        return (
            f"It was still climbing inside {trend.cut_short_in.function}, which had not returned. "
            "Only some of the work-items can have run, so the rate is a lower bound."
        )
    if comes_back:
        return "The memory was freed once those launches had finished."
    if trend.is_one_pass and not trend.other_passes_bytes:
        return "It rose between one wait and the next, and was not freed afterwards."
    return "The memory was not freed between iterations."


def _room_bytes(process: Process, time_ns: int) -> float:
    return max(machine_bytes(process) - float(host_bytes_at(process, time_ns)), 0)


def _blame_work_items(
    finding: Finding, process: Process, trend: HostTrend, suspect: Suspect
) -> None:
    finding.details |= {
        "bytes_per_work_item": round(suspect.bytes_per_work_item),
        "kernel": suspect.kernel,
        "is_lower_bound": trend.cut_short_in is not None,
    }
    finding.inference = (
        "The runtime seems to keep memory for each work-item, as some emulators and simulators do. "
        "The trace does not see who allocates, so it could also be the program, at each launch."
    )
    finding.advice = (
        "Use a smaller global size, and split the work over several runs of the program if the "
        "memory is never freed."
    )
    if machine_bytes(process):
        first_launch_ns = trend.start_ns
        if suspect.series is not None and not trend.is_one_pass:
            first_launch_ns = int(process.series.first_ns[suspect.series])
        room = _room_bytes(process, first_launch_ns)
        fitting = int(rounded(room / suspect.bytes_per_work_item))
        finding.details["global_size_that_fits"] = fitting
        finding.evidence.append(
            f"This machine's {units.size(machine_bytes(process))} would fit a global size of "
            f"{'at most' if trend.cut_short_in else 'about'} {fitting:,} work-items"
            f"{'' if finding.details['comes_back'] else ', over all launches together'}; "
            f"the largest launch had {suspect.largest_launch:,}."
        )
        if trend.cut_short_in:
            finding.advice += " For the true rate, trace a launch that is small enough to finish."


def _say_when_full(finding: Finding, process: Process, trend: HostTrend, suspect: Suspect) -> None:
    if machine_bytes(process) and not trend.is_one_pass:
        room = _room_bytes(process, trend.end_ns)
        time_ns = room / trend.steady_bytes * (trend.end_ns - trend.start_ns)
        finding.details["seconds_to_limit"] = rounded(time_ns / 1e9)
        finding.evidence.append(
            f"At that rate this machine's {units.size(machine_bytes(process))} would be full in "
            f"about {units.duration(time_ns)}, or {rounded(room / suspect.bytes_per_call):,.0f} "
            "more such calls."
        )
