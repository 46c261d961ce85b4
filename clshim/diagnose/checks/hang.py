"""hang: a call is stuck behind an unset user event or an unflushed queue."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.waits import Wait, command_name, waits_of
from clshim.diagnose.wording import place
from clshim.model.commands import Command
from clshim.model.model import Model
from clshim.model.process import Process

_MOST_STEPS = 6


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    return among(model.processes)


def among(processes: list[Process]) -> list[Finding]:
    groups = defaultdict(list)
    for process in processes:
        stuck = [wait for wait in waits_of(process) if wait.is_stuck]
        for wait in stuck:
            cause = process.site_id(wait.chain()[-1].stack)
            groups[cause].append((wait, _other_threads(wait, stuck)))
    return [_finding(group) for group in groups.values()]


def _other_threads(wait: Wait, stuck: list[Wait]) -> int | None:
    """How many of the program's own could end the wait, if that is known."""
    if wait.is_hopeless:
        return 0
    return len(wait.threads.own - {each.call.tid for each in stuck}) if wait.threads else None


def _finding(group: list[tuple[Wait, int | None]]) -> Finding:
    wait, others = min(group, key=lambda pair: (pair[1] != 0, -pair[0].lasted_ns))
    process, cause = wait.process, wait.chain()[-1]
    tally = StackTally()
    for each, _ in group:
        tally.add("in flight", each.process, each.call.stack)
    for command in wait.chain()[-_MOST_STEPS:]:
        tally.add("created" if command.is_user_event else "enqueued", process, command.stack)
    behind = "a user event that was never set"
    if not cause.is_user_event:
        behind = f"a command on {wait.graph.queue_name(cause)}, which was never flushed"
    has = "has been" if process.header.running else "was"
    finding = Finding(
        "hang",
        Severity.ERROR if others == 0 else Severity.NOTE,
        f"{wait.call.function} {has} stuck for {units.duration(wait.lasted_ns)} behind {behind}.",
        _advice(wait, cause),
        object="event" if cause.is_user_event else "queue",
        count=len(group),
        call=wait.call.function,
        site=process.site(wait.call.stack),
        evidence=[*_chain(wait), _threads(wait, others)],
        details={"seconds": round(wait.lasted_ns / 1e9, 3)},
        subjects=[Subject(each.process.number, time_ns=each.call.start_ns) for each, _ in group],
    )
    if callback := _unflushed_callback(wait):
        finding.inference = (
            "That callback is probably meant to set the event, but a driver need not begin a "
            "command before its queue is flushed."
        )
        tally.add("enqueued", process, callback.stack)
    if len(group) > 1:
        finding.evidence.append(f"{len(group):,} calls are stuck for this reason.")
    finding.stacks = tally.stacks()
    return finding


def _unflushed_callback(wait: Wait) -> Command | None:
    if not (row := wait.user_event and wait.unflushed):
        return None
    while wait.before_callbacks[row]:
        row = wait.before_callbacks[row]
    return wait.graph.commands[row]


def _chain(wait: Wait) -> Iterator[str]:
    process, chain = wait.process, wait.chain()
    names = [*(command_name(process, each) for each in chain[:-1]), wait.cause]
    yield f"It waits for {names[0]}."
    steps = [
        f"That {'comes after' if later.queue == earlier.queue else 'waits for'} {name}."
        for (later, earlier), name in zip(pairwise(chain), names[1:], strict=True)
    ]
    if len(steps) > _MOST_STEPS:
        steps[:-_MOST_STEPS] = [f"{len(steps) - _MOST_STEPS:,} more commands lie between."]
    yield from steps
    if wait.unflushed and (callback := _unflushed_callback(wait)):
        queue = wait.graph.queue_name(wait.graph.commands[wait.unflushed])
        yield (
            f"A callback, set in {place(process.site(callback.callback_stack))}, waits for "
            f"{command_name(process, callback)}, and {queue} was never flushed."
        )


def _threads(wait: Wait, others: int | None) -> str:
    action = "set the event" if wait.user_event else "flush the queue"
    if wait.is_hopeless:
        return "The program has released the event, so it cannot set it any more."
    if others is None:
        return f"The trace does not show whether another thread could still {action}."
    if others:
        return f"{units.counted(others, 'other thread')} of the process could still {action}."
    return f"The program has no other thread that could {action}."


def _advice(wait: Wait, cause: Command) -> str:
    if wait.unflushed:
        command = wait.graph.commands[wait.unflushed]
        return (
            f"Call clFlush on {wait.graph.queue_name(command)} after the {command.call} in "
            f"{place(wait.process.site(command.stack))}, and before this wait."
        )
    return (
        f"Call clSetUserEventStatus on {wait.process.object_name('event', cause.event)} before "
        "this wait, on every path. After an error, a negative status ends the commands that wait."
    )
