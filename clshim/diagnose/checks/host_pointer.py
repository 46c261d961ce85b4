"""host-pointer: host memory was freed, left scope or changed while OpenCL still needed it."""

from collections import defaultdict
from collections.abc import Sequence

from clshim import units
from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.kernel_faults import was_recorded as was_recorded
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.wording import place
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.opencl.functions import function_name
from clshim.trace.format.heap_notes import HostFault, HostFaultKind

Group = list[tuple[Process, HostFault]]

_OTHER_ROLES = {HostFaultKind.FREED: "freed", HostFaultKind.READ_AGAIN: "read again"}
_CAUSES = {
    HostFaultKind.FREED: "freed",
    HostFaultKind.OUT_OF_SCOPE: "out-of-scope",
    HostFaultKind.CHANGED: "changed",
    HostFaultKind.READ_AGAIN: "read-again",
}
_TRANSFER_ADVICE = {
    HostFaultKind.FREED: "Wait for the command before freeing the memory, or make it blocking.",
    HostFaultKind.OUT_OF_SCOPE: "Wait for the command before the function returns, make it "
    "blocking, or use memory that outlives the function.",
    HostFaultKind.CHANGED: "Wait for the command before changing the memory, make it blocking, or "
    "give each pending command memory of its own.",
    HostFaultKind.READ_AGAIN: "If every result matters, wait for each read, or give each a "
    "destination of its own.",
}
_KEEP_IT = (
    "Keep the memory until the buffer's last command has been waited for, or create the buffer "
    "with CL_MEM_COPY_HOST_PTR."
)
_MAP_IT = (
    "Map the buffer while the host changes it, or use clEnqueueWriteBuffer: a device may keep a "
    "copy of its own, and then never sees the change."
)


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = defaultdict[tuple[int, bool], Group](list)
    for process in model.processes:
        for fault in process.host_faults:
            site = process.site_id(fault.created_stack or fault.command_stack)
            groups[site, fault.kind == HostFaultKind.READ_AGAIN].append((process, fault))
    errors = {site for site, is_note in groups if not is_note}
    return [
        _finding(sorted(group, key=lambda each: (each[1].kind, -each[1].commands)))
        for (site, is_note), group in groups.items()
        if not (is_note and site in errors)
    ]


def _finding(group: Group) -> Finding:
    """The first fault is the most telling: memory that is gone also seems to have changed."""
    process, first = group[0]
    count, size = sum(f.commands for _, f in group), max(f.bytes for _, f in group)
    advice = _MAP_IT if first.kind == HostFaultKind.CHANGED else _KEEP_IT
    describe = _of_buffer if first.created_stack else _of_transfer
    message, evidence = describe(process, first, units.size(size))
    how_many = f"{'' if all(each.has_exited for each, _ in group) else 'at least '}{count:,}"
    return Finding(
        "host-pointer",
        Severity.NOTE if first.kind == HostFaultKind.READ_AGAIN else Severity.ERROR,
        message,
        advice if first.created_stack else _TRANSFER_ADVICE[first.kind],
        count=count,
        bytes=size,
        call=function_name(first.function),
        site=process.site(first.command_stack),
        evidence=[evidence, *[f"That happened to {how_many} commands."] * (count > 1)],
        stacks=_tally(group).stacks(),
        details={"cause": _CAUSES[first.kind]},
        subjects=[Subject(number) for number in sorted({p.number for p, _ in group})],
    )


def _of_transfer(process: Process, fault: HostFault, size: str) -> tuple[str, str]:
    command, other = function_name(fault.function), _place(process, fault.other_stack)
    memory = f"Host memory that a non-blocking {command} still needed ({size})"
    if fault.kind == HostFaultKind.FREED:
        return f"{memory} was freed in {other}.", "No wait before that covered the command."
    if fault.kind == HostFaultKind.OUT_OF_SCOPE:
        return (
            f"{memory} went out of scope.",
            f"It is a local variable, whose function had returned before the call in {other}. No "
            "earlier wait covered the command.",
        )
    if fault.kind == HostFaultKind.CHANGED:
        return (
            f"{memory} was changed.",
            f"Its contents differed by the call in {other}. No earlier wait covered the command.",
        )
    return (
        f"The destination of a non-blocking {command} ({size}) was read into again before "
        "any wait.",
        f"The later read is in {other}, so the program cannot have used the earlier result.",
    )


def _of_buffer(process: Process, fault: HostFault, size: str) -> tuple[str, str]:
    command = function_name(fault.function)
    memory = f"The host memory of a CL_MEM_USE_HOST_PTR buffer ({size})"
    created = f"The buffer was created in {_place(process, fault.created_stack)}"
    if fault.kind == HostFaultKind.FREED:
        freed = _place(process, fault.other_stack)
        return f"{memory} was freed in {freed}, though {command} still needed it.", f"{created}."
    if fault.kind == HostFaultKind.OUT_OF_SCOPE:
        return (
            f"{memory} went out of scope, though {command} still needed it.",
            f"{created}, over a local variable whose function has returned.",
        )
    return (
        f"{memory} was changed without a mapping, and then used by {command}.",
        f"{created}. Its contents changed while no command or mapping had it.",
    )


def _place(process: Process, stack: int) -> str:
    return place(process.site(stack))


def _tally(group: Group) -> StackTally:
    tally = StackTally()
    for process, fault in group:
        tally.add("called", process, fault.command_stack, fault.commands)
    for process, fault in group:
        if fault.kind in _OTHER_ROLES:
            tally.add(_OTHER_ROLES[fault.kind], process, fault.other_stack, fault.commands)
        if fault.created_stack:
            tally.add("created", process, fault.created_stack, fault.commands)
    return tally
