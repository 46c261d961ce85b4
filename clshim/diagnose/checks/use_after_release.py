"""use-after-release: any other call with a handle whose last reference is gone."""

from collections.abc import Sequence

from clshim.diagnose.checks.dead_handles import life_story, proven
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, calls_in, finding_of
from clshim.diagnose.stacks import StackTally
from clshim.diagnose.wording import place, times
from clshim.model.model import Model
from clshim.model.tables import IncidentKind
from clshim.opencl.functions import FUNCTIONS, Trait, function_name
from clshim.opencl.types import noun

_REUSE = "malloc or mmap may since have put other memory at that address"


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    kinds = IncidentKind.USE_AFTER_RELEASE, IncidentKind.RELEASED_ARGUMENT
    findings = [_finding(group) for group in proven(model, *kinds)]
    sites = {finding.site for finding in findings}
    copies = map(_finding, by_site(model, IncidentKind.DOUBTFUL_COPY))
    findings += map(_freed_in_use, by_site(model, IncidentKind.FREED_IN_USE))
    return findings + [finding for finding in copies if finding.site not in sites]


def _freed_in_use(group: list[Incident]) -> Finding:
    first = group[0]
    waiting = "clEnqueueSVMFree" if first.object_type == "svm" else "clMemBlockingFreeINTEL"
    advice = f"{first.call} does not wait. Wait for the command first, or use {waiting}."
    if Trait.COMMAND in first.traits:
        advice = "Put the event of that command in this one's wait list."
    finding = finding_of(
        group,
        "use-after-release",
        Severity.ERROR,
        f"{first.call} was called {times(calls_in(group))} on a block that a command could "
        "still be using.",
        advice,
    )
    kernel = first.process.text(first.earlier_name)
    call = function_name(first.process.stack_tallies.function[first.earlier_stack])
    finding.evidence = [
        f"Nothing had waited for {f'kernel {kernel}, launched' if kernel else call} in "
        f"{place(first.site(first.earlier_stack))}."
    ]
    finding.bytes = first.size
    tally = StackTally()
    for incident in group:
        tally.add("used", incident.process, incident.earlier_stack, incident.count)
    finding.stacks += tally.stacks()
    return finding


def _is_copy(incident: Incident) -> bool:
    function = FUNCTIONS.get(incident.function)
    return function is not None and "copy_from" in function.parameters


def _may_be_plain_memory(incident: Incident) -> bool:
    """Whether the process is known to pass memory other than blocks to such a call."""
    if incident.kind == IncidentKind.DOUBTFUL_COPY:
        return True
    totals = incident.process.totals
    plain = totals.plain_copies if _is_copy(incident) else totals.plain_uses
    return incident.object_type in ("svm", "usm") and bool(plain) and not incident.is_certain


def _finding(group: list[Incident]) -> Finding:
    first = group[0]
    what, often = f"an already released {noun(first.object_type or '')}", times(calls_in(group))
    severity, inference, details = Severity.ERROR, None, {}
    if first.kind == IncidentKind.RELEASED_ARGUMENT:
        kernel = first.process.text(first.name)
        details = {"kernel": kernel, "argument": first.index}
        message = (
            f"{f'Kernel {kernel}' if kernel else 'A kernel'} was launched {often} with {what} "
            f"still set as argument {first.index}."
        )
        advice = (
            "A kernel does not keep its arguments alive. Release the object after the last launch "
            "that needs it, or set the argument anew."
        )
    elif first.object_type in ("svm", "usm"):
        block = f"an already freed {noun(first.object_type)}"
        message = f"{first.call} was called {often} with an address in {block}."
        advice = "Free the block after the last command that uses it has finished."
        if all(map(_may_be_plain_memory, group)):
            severity, advice = Severity.NOTE, f"Nothing, if it is other memory. {advice}"
            inference = f"This may be correct: {_REUSE}."
        elif _is_copy(first):
            inference = (
                f"Although {_REUSE}, neither end of the copy is in a live block, so the pointer "
                "is probably stale."
            )
    else:
        message = f"{first.call} was called {often} with {what}."
        advice = "Release it after its last use, or retain it for this user."
    finding = finding_of(group, "use-after-release", severity, message, advice)
    finding.inference = inference
    finding.evidence, finding.details = life_story(group), details
    return finding
