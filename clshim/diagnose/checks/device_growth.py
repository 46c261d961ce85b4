"""device-growth: device memory keeps climbing beyond what live OpenCL objects explain."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.kinds import Tag
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.trends.device_memory import device_room, explained_device_bytes, not_yet_used
from clshim.diagnose.trends.forecast import rounded
from clshim.diagnose.trends.trend_tests import floor_ahead, rises_gradually
from clshim.model.device_readings import device_readings
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.tables import Kind
from clshim.opencl.functions import FUNCTIONS, Trait, function_name

_LEAST_BYTES = 32 << 20
_LEAST_READINGS = 10
_LEAST_CALLS_SHARE = 0.8  # that came before the top; with fewer, it levelled off
_WARM_UPS = (0, 0.1)  # shares of the time, of which the first that leaves a steady rise is taken
_MANY_CONTEXTS = 4
_COMMANDS = [number for number, each in FUNCTIONS.items() if Trait.COMMAND in each.traits]


class _Rise(NamedTuple):
    process: Process
    first: int  # of its device readings
    last: int
    bytes: int


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    hoarding = {s.process for f in earlier if f.has(Tag.OBJECTS | Tag.HELD) for s in f.subjects}
    explained = {s.process for f in earlier if f.kind == "driver-leak" for s in f.subjects}
    groups = defaultdict(list)
    for process in model.processes:
        # Its objects may keep released contexts alive, and those are large.
        keeps_contexts = process.totals.created[Kind.CONTEXT] >= _MANY_CONTEXTS
        if process.number in explained or (keeps_contexts and process.number in hoarding):
            continue
        if rise := _rise(process):
            groups[process.site_id(_busiest_stack(process))].append(rise)
    return [_finding(sorted(group, key=lambda rise: -rise.bytes)) for group in groups.values()]


def _rise(process: Process) -> _Rise | None:
    readings, samples = device_readings(process), process.samples
    if len(readings) < _LEAST_READINGS or not len(samples):
        return None
    times = readings.time_ns
    # A call that is under way may have taken its memory already.
    at = np.minimum(np.searchsorted(samples.end_ns, times), len(samples) - 1)
    excess = readings.bytes - explained_device_bytes(process)[at]
    at_work = np.flatnonzero((samples.calls[at] > 0) & (readings.bytes > 0))
    if process.totals.commands:
        at_work = at_work[samples.commands[at[at_work]] > 0]
    if len(at_work) < _LEAST_READINGS:
        return None
    last = int(at_work[excess[at_work].argmax()])
    if samples.calls[at[last]] < _LEAST_CALLS_SHARE * _calls_at_work(process):
        return None
    kept = floor_ahead(excess[: last + 1])
    for warm_up in _WARM_UPS:
        first = int(np.searchsorted(times, np.interp(warm_up, [0, 1], times[[at_work[0], last]])))
        if last - first < _LEAST_READINGS:
            return None
        tenths = np.interp(np.linspace(times[first], times[last], 10), times[: last + 1], kept)
        size = int(kept[last] - kept[first])
        doubt = not_yet_used(process, int(at[first]), int(readings.bytes[first]))
        doubt += process.notes.check.peak_overhead
        if size - doubt >= _LEAST_BYTES and rises_gradually(tenths):
            return _Rise(process, first, last, size)
    return None


def _calls_at_work(process: Process) -> int:
    """Without the releases at the end."""
    samples = process.samples
    if not process.totals.commands:
        return process.totals.calls
    return int(samples.calls[np.searchsorted(samples.commands, process.totals.commands)])


def _busiest_stack(process: Process) -> int:
    """Among those that enqueue commands, if any does."""
    tallies = process.stack_tallies
    commands = np.where(np.isin(tallies.function, _COMMANDS), tallies.calls, 0)
    return int((commands if commands.any() else tallies.calls).argmax())


def _finding(group: list[_Rise]) -> Finding:
    process, first, last, size = group[0]
    readings, stack, tally = device_readings(process), _busiest_stack(process), StackTally()
    for rise in group:
        own = _busiest_stack(rise.process)
        calls = int(rise.process.stack_tallies.calls[own])
        tally.add("called", rise.process, own, calls, rise.bytes)
    start_ns, end_ns = readings.time_ns[[first, last]].tolist()
    before, after = readings.bytes[[first, last]].tolist()
    rate, total = size * 1e9 / (end_ns - start_ns), sum(rise.bytes for rise in group)
    call = function_name(int(process.stack_tallies.function[stack]))
    details: dict[str, Any] = {"bytes_per_second": rounded(rate)}
    details |= {"limit_bytes": None, "seconds_to_limit": None}
    inference = (
        "The driver keeps it, or another API in the process, such as CUDA or Vulkan. The line "
        "shown is only the program's busiest."
    )
    if room := device_room(process, end_ns):
        seconds = max(room.total - room.used, 0) / rate
        details |= {"limit_bytes": room.total, "seconds_to_limit": rounded(seconds)}
        inference += (
            f" At that rate it would reach the limit of {units.size(room.total)} ({room.name}) "
            f"in about {units.duration(seconds * 1e9)}."
        )
    return Finding(
        "device-growth",
        Severity.WARNING,
        f"Device memory climbed by {units.size(total)} more than live OpenCL objects explain"
        + (f", in {len(group)} processes." if len(group) > 1 else "."),
        "Run `clshim trace --check`, which finds released objects that the driver never destroys. "
        "If the process uses no other GPU API, send this report to the driver's vendor.",
        bytes=total,
        call=call,
        site=process.site(stack),
        evidence=[
            f"It went from {units.size(before)} to {units.size(after)} in "
            f"{units.duration(end_ns - start_ns)}, and kept rising throughout. Live objects "
            f"never asked for more than {units.size(process.totals.peak_bytes)}."
        ],
        inference=inference,
        stacks=tally.stacks(),
        details=details,
        subjects=[
            Subject(each.number, time_ns=int(device_readings(each).time_ns[top]))
            for each, _, top, _ in group
        ],
    )
