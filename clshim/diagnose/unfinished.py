"""Names the commands that were unfinished at a crash or a failed wait: one may have faulted."""

from clshim import units
from clshim.diagnose.finding import Finding
from clshim.diagnose.incidents import Incident
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.waits import command_name
from clshim.diagnose.wording import listed
from clshim.model.commands import Command, Commands, MemoryUse, MemoryUses, unfinished_at_failure
from clshim.model.process import Process
from clshim.opencl.functions import Trait
from clshim.opencl.types import OBJECT_TYPES

_MOST_LINES = 5


def add_unfinished(
    finding: Finding, process: Process, commands: Commands, uses: MemoryUses
) -> bool:
    """Adds evidence, stacks and details. Returns whether a kernel is among them."""
    lines: dict[tuple[int, int], list[Command]] = {}
    tally = StackTally()
    for command in commands:
        if command.does_work:
            key = process.site_id(command.stack), command.kernel_name
            lines.setdefault(key, []).append(command)
            tally.add("unfinished", process, command.stack, command.count)
    groups = sorted(lines.values(), key=lambda group: not group[0].is_launch)
    finding.stacks += tally.stacks()
    finding.evidence += [_sentence(process, group, uses) for group in groups[:_MOST_LINES]]
    if len(groups) > _MOST_LINES:
        finding.evidence.append(f"So were those of {len(groups) - _MOST_LINES:,} more lines.")
    if groups:
        finding.details["unfinished"] = [
            {
                "call": group[0].call,
                "kernel": process.text(group[0].kernel_name),
                "count": sum(each.count for each in group),
                "buffer_bytes": [use.size for use in uses.of(group[0])],
            }
            for group in groups
        ]
    return any(group[0].is_launch for group in groups)


def explain_failed_wait(finding: Finding, first: Incident) -> None:
    """A GPU's driver reports a kernel's fault from whichever call comes next."""
    process = first.process
    if add_unfinished(finding, process, *unfinished_at_failure(process, first.stack)):
        finding.inference = "A driver reports a fault in an earlier kernel in this way."
        advice = kernel_fault_advice(process)
        finding.advice = f"{finding.advice} {advice}" if Trait.LAUNCHES in first.traits else advice


def kernel_fault_advice(process: Process) -> str:
    if "check" in process.notes.instruments:
        return (
            "Compare these kernels' indexes with their buffers' sizes: --check does not see "
            "reads out of bounds, or writes far beyond a buffer."
        )
    return "Run it under `clshim trace --check`, which names a kernel that overruns a buffer."


def _sentence(process: Process, group: list[Command], uses: MemoryUses) -> str:
    first, count = group[0], sum(each.count for each in group)
    memory = listed((_memory(process, first, use) for use in uses.of(first)), most=8)
    often = f" ({count:,} times)" * (count > 1)
    used = f", {'first ' * (count > 1)}with {memory}" if memory else ""
    return f"Not known to have finished: {command_name(process, first)}{often}{used}."


def _memory(process: Process, command: Command, use: MemoryUse) -> str:
    name = process.object_name(OBJECT_TYPES[use.type], use.number)
    size = f" ({units.counted(use.size, 'byte')})" if use.size else ""
    return name + size + f" as argument {use.argument}" * command.is_launch
