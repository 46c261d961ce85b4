"""wrong-access: a kernel's use of a buffer contradicts the buffer's flags."""

from collections.abc import Sequence

from clshim import units
from clshim.diagnose.finding import Finding
from clshim.diagnose.kernel_faults import KernelFault, finding_of, grouped, kernel_faults
from clshim.diagnose.kernel_faults import was_recorded as was_recorded
from clshim.model.model import Model
from clshim.trace.format.check_notes import FaultKind


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    return [
        *map(_changed, grouped(kernel_faults(model, FaultKind.CHANGED_READ_ONLY))),
        *map(_read, grouped(kernel_faults(model, FaultKind.READS_WRITE_ONLY))),
    ]


def _subject(each: KernelFault) -> str:
    if each.fault.subject.argument is None:
        return "an SVM block that it reaches indirectly"
    return each.argument


def _changed(group: list[KernelFault]) -> Finding:
    first = group[0]
    finding = finding_of(
        group,
        "wrong-access",
        f"Kernel {first.kernel} changed {_subject(first)}, which is CL_MEM_READ_ONLY.",
        "Create it with CL_MEM_READ_WRITE, or do not write to it: a driver may drop such writes.",
    )
    finding.details["flag"] = "CL_MEM_READ_ONLY"
    finding.evidence = [
        f"Its contents differed after {units.counted(finding.count or 0, 'checked launch')}, "
        f"the first time from byte {first.fault.changed_offset:,} of {first.fault.size:,}."
    ]
    return finding


def _read(group: list[KernelFault]) -> Finding:
    first = group[0]
    finding = finding_of(
        group,
        "wrong-access",
        f"Kernel {first.kernel} can only read {_subject(first)}, which is CL_MEM_WRITE_ONLY.",
        "Create it with CL_MEM_READ_WRITE: reading write-only memory in a kernel is undefined.",
    )
    finding.details["flag"] = "CL_MEM_WRITE_ONLY"
    finding.evidence = [
        "The parameter is declared const or constant, and had such memory in "
        f"{units.counted(finding.count or 0, 'launch')}."
    ]
    return finding
