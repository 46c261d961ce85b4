"""crash: the process died of a signal."""

import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.kinds import Tag
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.unfinished import add_unfinished, kernel_fault_advice
from clshim.diagnose.waits import slow_waits
from clshim.diagnose.wording import listed, place, process_name, signal_name
from clshim.model.commands import unfinished
from clshim.model.model import Model
from clshim.model.process import Call, Process
from clshim.model.tables import ExitPath
from clshim.opencl.functions import FUNCTIONS, Trait
from clshim.trace.format.run import RunInfo
from clshim.trace.parts import Part

ASKED_TO_END = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE}
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGTRAP}
_EXIT_FUNCTIONS = {"exit", "__GI_exit", "__run_exit_handlers"}
_FATAL_COUNT, _FATAL_BYTES = 10_000, 256 << 20
_WAITING = {function.name for function in FUNCTIONS.values() if Trait.WAITS in function.traits}
_RUNNING_COMMANDS = {*_WAITING, "clFlush", "clSetUserEventStatus"}


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = defaultdict(list)
    for part in model.parts:
        for finding in _of_part(model, part, earlier):
            how = finding.details["signal"], finding.details["during_exit"]
            groups[how, finding.call, place(finding.site)].append(finding)
    return [
        replace(group[0], count=len(group), subjects=[s for each in group for s in each.subjects])
        for group in groups.values()
    ]


def _of_part(model: Model, part: Part, earlier: Sequence[Finding]) -> Iterator[Finding]:
    if run := part.run:
        dead = [process for process in model.processes if process.part is part and process.signal]
        for process in (each for each in dead if not each.ended_earlier):
            who = "The program" if process.signal == run.signal else process_name(process)
            yield _of_process(process, _of_signal(who, process.signal or 0, run), earlier)
        if run.signal and all(process.signal != run.signal for process in dead):
            # A wrapper, or a program that never got to OpenCL.
            yield _of_signal("The program", run.signal, run)


def _of_signal(who: str, number: int, run: RunInfo) -> Finding:
    name = signal_name(number)
    was_asked = number in ASKED_TO_END
    finding = Finding(
        "crash",
        Severity.NOTE if was_asked else Severity.ERROR,
        f"{who} {'was ended by' if was_asked else 'died of'} {name}.",
        "Let it run to its end to check for leaks: what was live at the signal is not one."
        if was_asked
        else "Run it under a debugger, or look at its core dump, for the faulting frame.",
        details={"signal": number, "signal_name": name, "during_exit": False},
    )
    if number == signal.SIGKILL:
        finding.advice = "Find out who killed it: dmesg names the out-of-memory killer's victims."
        if run.oom_killer_struck:
            finding.inference = "The out-of-memory killer struck during the run, likely here."
    return finding


def _of_process(process: Process, finding: Finding, earlier: Sequence[Finding]) -> Finding:
    finding.subjects = [Subject(process.number, time_ns=process.end_ns)]
    calls = _suspects(process)
    in_exit = bool(calls) and _is_in_exit(process, calls[0])
    during_exit = in_exit or _had_begun_to_exit(process)
    if calls:
        finding.call, finding.site = calls[0].function, process.site(calls[0].stack)
    finding.message = f"{finding.message.removesuffix('.')}{_when(process, calls, during_exit)}."

    tally = StackTally()
    for call in calls:
        tally.add("in flight", process, call.stack)
    finding.stacks = tally.stacks()
    finding.examples = [process.object_name(*each) for call in calls[:1] for each in call.objects]
    finding.details["in_flight"] = [{"call": call.function, "thread": call.tid} for call in calls]
    finding.details["during_exit"] = during_exit
    finding.evidence = [*_activity(process, calls), *_memory_held(process)]
    finding.evidence += slow_waits(process)
    if process.signal in _FAULTS and process.is_complete:
        _explain_unfinished(finding, process, calls)
    is_exit_fault = during_exit and process.signal in _FAULTS
    if is_exit_fault:
        _explain_exit(finding, calls, in_exit)
    own = [f for f in earlier if process.number in (s.process for s in f.subjects)]
    # A pile is no suspect if the exit explains the crash, or the trace cannot show that it lasted.
    _point_at_causes(finding, own, blames_piles=not (is_exit_fault or process.header.stopped))
    return finding


def _suspects(process: Process) -> list[Call]:
    """The calls in flight, likeliest first. A thread that only waits is the least likely."""
    if process.header.stopped:
        return []  # any later call of another thread is missing
    return sorted(
        process.in_flight,
        key=lambda call: (
            not _is_in_exit(process, call),
            call.function in _WAITING,
            -call.start_ns,
        ),
    )


def _had_begun_to_exit(process: Process) -> bool:
    return bool(process.header.exit_path == ExitPath.HANDLERS)


def _is_in_exit(process: Process, call: Call) -> bool:
    """The shim sees only the main thread enter exit. Even a stripped libc names it in a stack."""
    if _had_begun_to_exit(process) and call.tid == process.header.pid:
        return True
    return any(f.module and f.function in _EXIT_FUNCTIONS for f in process.frames(call.stack))


def _when(process: Process, calls: list[Call], during_exit: bool) -> str:
    where = f" inside {calls[0].function}" if calls else ""
    exiting = " while it was exiting" * during_exit
    if process.header.stopped:
        return f"{exiting}, after recording had stopped"
    if not process.is_complete:
        return where + exiting
    moment = (where or " outside any OpenCL call") + exiting
    if process.is_excerpt:  # its count of calls and its age are not the window's
        return moment
    elapsed = units.duration(process.end_ns - process.reader.start_ns)
    made = units.counted(process.reader.calls_read, "call")
    return f"{moment}, after {made} in {elapsed}"


def _activity(process: Process, calls: list[Call]) -> Iterator[str]:
    if len(calls) > 1:
        others = listed(
            f"{call.function} in {place(process.site(call.stack))}" for call in calls[1:]
        )
        yield f"Also in flight: {others}. The trace cannot tell which one it was."
    elif not calls and process.is_complete and (last := process.last_call):
        yield f"The last call was {last.function} in {place(process.site(last.stack))}."


def _memory_held(process: Process) -> Iterator[str]:
    totals, host = process.totals, process.host_memory.bytes
    reached = f"memory had reached {units.size(int(host.max()))}." if len(host) else ""
    if process.is_complete:
        who = "Not counting older objects, it" if process.is_excerpt else "It"
        yield (
            f"{who} held {units.counted(totals.objects, 'object')} with "
            f"{units.size(totals.bytes)}" + (f"; host {reached}" if reached else ".")
        )
        return
    unknown = "which call it was in, or what it held" if process.header.stopped else "what it held"
    yield f"The trace does not show {unknown}: {process.problems[0]}."
    if reached:  # sampled from outside, so it does not depend on the recording
        yield f"Host {reached}"


def _explain_unfinished(crash: Finding, process: Process, calls: list[Call]) -> None:
    if not add_unfinished(crash, process, *unfinished(process)):
        return
    advice = kernel_fault_advice(process)
    if calls and (calls[0].function in _RUNNING_COMMANDS or calls[0].is_blocking):
        crash.inference = f"An unfinished kernel may have faulted during the {calls[0].function}."
        crash.advice = advice
    else:
        crash.advice += f" If the fault is in a kernel: {advice[0].lower()}{advice[1:]}"


def _explain_exit(crash: Finding, calls: list[Call], in_exit: bool) -> None:
    crash.inference = "The driver may have shut down already: its own exit handlers can run first."
    if in_exit:
        crash.advice = (
            "Release OpenCL objects before main returns or exit is called, not in a static "
            "destructor or an atexit handler."
        )
    elif calls:
        crash.advice = "Join the threads that use OpenCL before main returns or exit is called."
    else:
        crash.inference = None
        crash.advice = (
            "Finish every queue and release OpenCL objects before main returns. If it still "
            "crashes, its core dump names the destructor or exit handler."
        )


def _point_at_causes(crash: Finding, findings: list[Finding], blames_piles: bool) -> None:
    causes = [f for tag in (Tag.FATAL, Tag.EXHAUSTS) for f in findings if f.has(tag) and f.severity]
    if not causes or crash.severity == Severity.NOTE:
        return
    crash.evidence += [f"Before that, in {place(f.site)}: {f.message}" for f in causes[:3]]
    suspects = (each for each in causes if blames_piles or each.has(Tag.FATAL))
    cause = next((each for each in suspects if _could_kill(each, crash)), None)
    if not cause:
        return
    suspect = f"the {cause.kind} in {place(cause.site)}"
    crash.inference = " ".join(filter(None, [crash.inference, f"The likely cause is {suspect}."]))
    crash.advice = f"Fix {suspect} first."


def _could_kill(finding: Finding, crash: Finding) -> bool:
    """A small pile is to blame only where the process died adding to it."""
    return (
        finding.has(Tag.FATAL)
        or (finding.count or 0) >= _FATAL_COUNT
        or (finding.bytes or 0) >= _FATAL_BYTES
        or (finding.call, finding.site) == (crash.call, crash.site)
    )
