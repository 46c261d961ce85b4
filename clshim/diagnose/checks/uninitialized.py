"""uninitialized: a command reads memory of which nothing has written any byte."""

from collections.abc import Sequence

from clshim import units
from clshim.diagnose.accesses import argument_name, kernel_name, saw_every_call
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, calls_in, finding_of
from clshim.diagnose.kernel_faults import was_recorded as was_recorded
from clshim.diagnose.wording import listed, place, times
from clshim.model.model import Model
from clshim.model.tables import IncidentKind


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    return list(map(_finding, by_site(model, IncidentKind.UNWRITTEN, wanted=saw_every_call)))


def _finding(group: list[Incident]) -> Finding:
    first = group[0]
    process, access, often = first.process, first.later, times(calls_in(group))
    memory = f"{units.size(first.size)} of {first.examples[0]}"
    if access.is_launch:
        message = (
            f"Kernel {kernel_name(process, access)} was launched {often} with {first.examples[0]} "
            f"as its read-only {argument_name(process, access)}, and nothing had written to that."
        )
    else:
        message = f"{first.call} was called {often} to read {memory} that nothing had written."
    finding = finding_of(
        group,
        "uninitialized",
        Severity.WARNING,
        message,
        "Fill or write it first, or create it with CL_MEM_COPY_HOST_PTR. New memory holds zeros "
        "only by chance.",
    )
    finding.bytes = first.size
    finding.evidence = [
        f"It was created in {place(first.site(first.created_stack))} without host data."
        if first.is_certain
        else "Other parts of the buffer had been written, but none of "
        + ("this sub-buffer." if access.is_launch else f"those from byte {first.offset:,}.")
    ]
    if access.is_launch:
        finding.details = {"kernel": process.text(first.name), "argument": first.index}
        finding.inference = "The trace does not show whether the kernel does read that argument."
        others = [each for each in group if (each.name, each.index) != (first.name, first.index)]
        if others:
            names = listed(
                f"{argument_name(each.process, each.later)} of "
                f"{kernel_name(each.process, each.later)}"
                for each in others
            )
            finding.evidence.append(f"So it was with {names}.")
    return finding
