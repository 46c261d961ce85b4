"""driver-leak: memory objects that the program released, and that the driver never destroyed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.kernel_faults import was_recorded as was_recorded
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.wording import listed
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.opencl.functions import function_name
from clshim.trace.format.check_notes import Undestroyed

Group = list[tuple[Process, Undestroyed]]


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    """A driver's fault lies in a function, so the objects that it last used are one finding."""
    groups: dict[int, Group] = defaultdict(list)
    for process in model.processes:
        if process.is_complete and not process.is_excerpt:
            for kept in process.notes.check.undestroyed:
                groups[kept.last_function].append((process, kept))
    return [_finding(function, group) for function, group in groups.items()]


def _finding(function: int, group: Group) -> Finding:
    tally = StackTally()
    for process, kept in group if function else []:
        tally.add("last used", process, kept.last_stack, kept.objects, kept.bytes)
    for process, kept in group:
        tally.add("created", process, kept.created_stack, kept.objects, kept.bytes)
    stacks = tally.stacks()
    count, size = sum(kept.objects for _, kept in group), sum(kept.bytes for _, kept in group)
    processes = list(dict.fromkeys(process for process, _ in group))
    is_final = all(process.notes.check.is_undestroyed_final for process in processes)
    call = function_name(function) if function else None
    return Finding(
        "driver-leak",
        Severity.WARNING,
        f"The driver {'never destroyed' if is_final else 'has not destroyed at least'} "
        f"{units.counted(count, 'memory object')} ({units.size(size)}) "
        "that the program had released.",
        "Send this finding to the driver's vendor. Meanwhile, reuse these objects instead of "
        f"creating new ones{f', or do without {call}' if call else ''}.",
        object="mem",
        count=count,
        bytes=size,
        call=call,
        site=stacks[0].site,
        evidence=list(_evidence(group, processes, call)),
        stacks=stacks,
        details={"last_used_by": call},
        subjects=[Subject(process.number) for process in processes],
    )


def _evidence(group: Group, processes: list[Process], call: str | None) -> Iterator[str]:
    yield f"The last command to use each was {call}." if call else "No command ever used them."
    yield (
        "Their commands had finished, and no sub-buffer, image, mapping, kernel or event of the "
        "program's held them. Their destructor callbacks did not run."
    )
    destroyed = sum(process.notes.check.destroyed for process in processes)
    alike = sum({process: kept.destroyed_alike for process, kept in group}.values())
    if destroyed:
        share = f"{alike:,}" if alike else "none"
        likeness = f"last used by {call}" if call else "unused"
        others = units.counted(destroyed, "other")
        yield f"The driver did destroy {others}, {share} of them {likeness}."
    devices = [device for process in processes for device in process.devices]
    if devices:
        yield f"On {listed(f'{device.name} ({device.version})' for device in devices)}."
