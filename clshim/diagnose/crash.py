"""crash: the process died of a signal."""

import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.wording import listed, place, process_name, signal_name
from clshim.model.model import Model
from clshim.model.process import Call, Process
from clshim.opencl.functions import FUNCTIONS, Trait
from clshim.trace.frames import Frame
from clshim.trace.parts import Part
from clshim.trace.run import Run

_ASKED_TO_END = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE}
_MISUSE = ("over-release", "use-after-release", "use-after-fork", "failed-allocation")
_PILING_UP = ("growth", "backlog", "host-growth")
_FATAL_COUNT, _FATAL_BYTES = 10_000, 256 << 20
_WAITING = {function.name for function in FUNCTIONS.values() if Trait.WAITS in function.traits}


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = defaultdict(list)
    for part in model.parts:
        for finding in _of_part(model, part, earlier):
            groups[finding.details["signal"], finding.call, place(finding.site)].append(finding)
    return [
        replace(group[0], count=len(group), subjects=[s for each in group for s in each.subjects])
        for group in groups.values()
    ]


def _of_part(model: Model, part: Part, earlier: Sequence[Finding]) -> Iterator[Finding]:
    if run := part.run:
        dead = [process for process in model.processes if process.part is part and process.signal]
        for process in dead:
            who = "The program" if process.signal == run.signal else process_name(process)
            yield _of_process(process, _of_signal(who, process.signal or 0, run), earlier)
        if run.signal and all(process.signal != run.signal for process in dead):
            # A wrapper, or a program that never got to OpenCL.
            yield _of_signal("The program", run.signal, run)


def _of_signal(who: str, number: int, run: Run) -> Finding:
    name = signal_name(number)
    was_asked = number in _ASKED_TO_END
    finding = Finding(
        "crash",
        Severity.NOTE if was_asked else Severity.ERROR,
        f"{who} {'was ended by' if was_asked else 'died of'} {name}.",
        "Let it run to its end to check for leaks: what was live at the signal is not one."
        if was_asked
        else "Run it under a debugger, or look at its core dump, for the faulting frame.",
        details={"signal": number, "signal_name": name},
    )
    if number == signal.SIGKILL:
        finding.advice = "Find out who killed it: dmesg names the out-of-memory killer's victims."
        if run.oom_killer_struck:
            finding.inference = "The out-of-memory killer struck during the run, likely here."
    return finding


def _of_process(process: Process, finding: Finding, earlier: Sequence[Finding]) -> Finding:
    finding.subjects = [Subject(process.number, time_ns=process.end_ns)]
    # A thread that only waits is the least likely to have caused it.
    calls = sorted(process.in_flight, key=lambda call: (call.function in _WAITING, -call.start_ns))
    where = f"inside {calls[0].function}" if calls else "outside any OpenCL call"
    if calls:
        finding.call, finding.site = calls[0].function, _site(process, calls[0])
    elapsed = units.duration(process.end_ns - process.reader.start_ns)
    made = units.counted(process.reader.calls_read, "call")
    finding.message = f"{finding.message.removesuffix('.')} {where}, after {made} in {elapsed}."

    tally = StackTally()
    for call in calls:
        tally.add("in flight", process, call.stack)
    finding.stacks = tally.stacks()
    finding.examples = [process.object_name(*each) for call in calls[:1] for each in call.objects]
    finding.details["in_flight"] = [{"call": call.function, "thread": call.tid} for call in calls]
    finding.evidence = _state(process, calls)
    _point_at_causes(
        finding, [f for f in earlier if process.number in (s.process for s in f.subjects)]
    )
    return finding


def _site(process: Process, call: Call) -> Frame | None:
    return process.sites[process.site_id(call.stack)]


def _state(process: Process, calls: list[Call]) -> list[str]:
    totals, evidence = process.tables.totals, []
    if len(calls) > 1:
        others = listed(f"{call.function} in {place(_site(process, call))}" for call in calls[1:])
        evidence.append(f"Also in flight: {others}. The trace cannot tell which one it was.")
    elif not calls and (last := process.last_call):
        evidence.append(f"The last call was {last.function} in {place(_site(process, last))}.")
    host = process.host_memory["bytes"]
    evidence.append(
        f"It held {units.counted(int(totals['objects']), 'object')} with "
        f"{units.size(int(totals['bytes']))}"
        + (f"; host memory had reached {units.size(int(host.max()))}." if len(host) else ".")
    )
    return evidence


def _point_at_causes(crash: Finding, findings: list[Finding]) -> None:
    causes = [f for kind in _MISUSE + _PILING_UP for f in findings if f.kind == kind and f.severity]
    if not causes or crash.severity == Severity.NOTE:
        return
    crash.evidence += [f"Before that, in {place(f.site)}: {f.message}" for f in causes[:3]]
    cause = next((each for each in causes if _could_kill(each, crash)), None)
    if not cause:
        return
    suspect = f"the {cause.kind} in {place(cause.site)}"
    crash.inference = " ".join(filter(None, [crash.inference, f"The likely cause is {suspect}."]))
    crash.advice = f"Fix {suspect} first."


def _could_kill(finding: Finding, crash: Finding) -> bool:
    """A small pile is to blame only where the process died adding to it."""
    return (
        finding.kind in _MISUSE
        or (finding.count or 0) >= _FATAL_COUNT
        or (finding.bytes or 0) >= _FATAL_BYTES
        or (finding.call, finding.site) == (crash.call, crash.site)
    )
