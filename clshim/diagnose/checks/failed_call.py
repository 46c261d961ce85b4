"""failed-call: any failed call that is not an allocation."""

from collections.abc import Sequence

from clshim.diagnose.checks.failed_allocation import FAILURES, is_allocation
from clshim.diagnose.failures.explanation import (
    add_consequences,
    add_evidence,
    consequences,
    explanations,
    have_one_reason,
    with_reason,
)
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, calls_in, counts_by, finding_of
from clshim.diagnose.unfinished import explain_failed_wait
from clshim.diagnose.wording import listed, times
from clshim.model.model import Model
from clshim.model.tables import IncidentKind, Kind
from clshim.opencl.errors import error_name
from clshim.opencl.functions import Trait

_UNSUPPORTED = {"CL_IMAGE_FORMAT_NOT_SUPPORTED", "CL_INVALID_QUEUE_PROPERTIES"}
_BUILD_LOG = "Print CL_PROGRAM_BUILD_LOG from clGetProgramBuildInfo: it has the compiler's errors."
_EXHAUSTED = (
    "The driver ran short of memory or another resource. Look for objects that pile up, other "
    "users of the device, and the process's limits (ulimit -a)."
)
_KERNEL_FAULT = (
    "Look for an earlier kernel that goes out of bounds, or a work-group that needs too many "
    "registers or too much local memory."
)
_ADVICE = {
    "CL_BUILD_PROGRAM_FAILURE": _BUILD_LOG,
    "CL_COMPILE_PROGRAM_FAILURE": _BUILD_LOG,
    "CL_LINK_PROGRAM_FAILURE": _BUILD_LOG,
    "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST": "An earlier command failed: query each "
    "event's CL_EVENT_COMMAND_EXECUTION_STATUS to find it.",
    "CL_INVALID_ARG_INDEX": "Compare the index with the kernel's parameters; the first is 0.",
    "CL_INVALID_ARG_SIZE": "Pass the size of the parameter's type; for a buffer, sizeof(cl_mem).",
    "CL_INVALID_KERNEL_ARGS": "Set every argument of the kernel before launching it.",
    "CL_INVALID_KERNEL_NAME": "Compare the name with the kernels in the program's source.",
    "CL_INVALID_PROGRAM_EXECUTABLE": "Build the program for this device first, and check that the "
    "build succeeded.",
    "CL_INVALID_WORK_GROUP_SIZE": "The local size must divide the global size and stay within "
    "CL_KERNEL_WORK_GROUP_SIZE; NULL lets the driver choose.",
    "CL_OUT_OF_HOST_MEMORY": _EXHAUSTED,
    "CL_OUT_OF_RESOURCES": _EXHAUSTED,
    "CL_PROFILING_INFO_NOT_AVAILABLE": "Create the queue with CL_QUEUE_PROFILING_ENABLE, and "
    "wait for the event before asking. A user event has no times.",
    "CL_PLATFORM_NOT_FOUND_KHR": "No driver is installed or selected: run `clshim doctor`.",
}


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = by_site(
        model, *FAILURES, wanted=lambda it: not (it.cause or is_allocation(it)), by_type=False
    )
    return [_finding(sorted(group, key=_is_common)) for group in groups]


def _is_common(incident: Incident) -> bool:
    """Whether correct programs do this: probing for a feature, or releasing NULL in clean-up."""
    return not _lacks_host_memory(incident) and (
        Trait.PROBE in incident.traits
        or error_name(incident.status) in _UNSUPPORTED
        or (incident.call.startswith("clRelease") and bool(incident.names_nothing))
    )


def _lacks_host_memory(incident: Incident) -> bool:
    return error_name(incident.status) == "CL_OUT_OF_HOST_MEMORY"


def _may_follow_a_kernel(incident: Incident) -> bool:
    if Trait.LAUNCHES in incident.traits:
        return True
    series = incident.process.series
    launches = series[series.kind == Kind.LAUNCHES]
    has_launched = bool((launches.first_ns <= incident.last_ns).any())
    return has_launched and not incident.call.startswith("clCreateContext")


def _finding(group: list[Incident]) -> Finding:
    first = group[0]
    error = error_name(first.status)
    errors = counts_by(group, lambda incident: error_name(incident.status))
    subject = listed(incident.call for incident in group)
    if first.kind == IncidentKind.FAILED_COMMAND:
        subject = f"The command from {subject}"
    following, explained = consequences(group), explanations(group)
    is_expected = all(map(_is_common, [first, *following]))
    if is_expected:
        severity, advice = Severity.NOTE, "Nothing, if the program expects that this may fail."
    else:
        severity = Severity.ERROR if any(map(_lacks_host_memory, group)) else Severity.WARNING
        advice = (
            f"Check the call's result, and look up {error} under {first.call} in the specification."
        )
    message = f"{subject} failed {times(calls_in(group))} with {listed(errors)}."
    advice = _ADVICE.get(error, advice)
    if error == "CL_OUT_OF_RESOURCES" and _may_follow_a_kernel(first):
        advice = _KERNEL_FAULT
    if explained and (reason := explained[0].reason):
        message = with_reason(message[:-1], reason.text, have_one_reason(group, explained))
        advice = (
            f"Nothing, if the program expects this. {reason.advice}"
            if is_expected
            else reason.advice
        )
    finding = finding_of(group, "failed-call", severity, message, advice)
    # The incidents name the call's largest buffer, which matters only where memory ran out.
    finding.stacks = [stack for stack in finding.stacks if stack.role == "called"]
    finding.object, finding.examples = None, []
    finding.details = {"error": error, "code": first.status, "errors": errors}
    if kernel := first.process.text(first.name):
        finding.evidence += [] if explained else [f"The kernel is {kernel}."]
        finding.details["kernel"] = kernel
    add_evidence(finding, explained)
    add_consequences(finding, following)
    if first.query and not (explained and explained[0].call.parameters):
        finding.evidence.append(f"The query was {first.query:#06x}.")
    if not (explained and explained[0].reason):
        explain_failed_wait(finding, first)
    return finding
