"""failed-call: any failed call that is not an allocation."""

from collections.abc import Sequence

from clshim.diagnose.failed_allocation import FAILURES, is_allocation
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, calls_in, counts_by, finding_of
from clshim.diagnose.wording import listed, times
from clshim.model.model import Model
from clshim.opencl.errors import error_name
from clshim.opencl.functions import Trait
from clshim.trace.layout import lib

_UNSUPPORTED = {"CL_IMAGE_FORMAT_NOT_SUPPORTED", "CL_INVALID_QUEUE_PROPERTIES"}
_BUILD_LOG = "Print CL_PROGRAM_BUILD_LOG from clGetProgramBuildInfo: it has the compiler's errors."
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
    "CL_OUT_OF_RESOURCES": "Look for an earlier kernel that goes out of bounds, or a work-group "
    "that needs too many registers or too much local memory.",
    "CL_PLATFORM_NOT_FOUND_KHR": "No driver is installed or selected: run `clshim doctor`.",
}


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = by_site(model, *FAILURES, wanted=lambda it: not is_allocation(it), by_type=False)
    return [_finding(sorted(group, key=_is_common)) for group in groups]


def _is_common(incident: Incident) -> bool:
    """Whether correct programs do this: probing for a feature, or releasing NULL in clean-up."""
    return (
        Trait.PROBE in incident.traits
        or error_name(incident["status"]) in _UNSUPPORTED
        or (incident.call.startswith("clRelease") and bool(incident["names_nothing"]))
    )


def _finding(group: list[Incident]) -> Finding:
    first = group[0]
    error = error_name(first["status"])
    errors = counts_by(group, lambda incident: error_name(incident["status"]))
    subject = listed(incident.call for incident in group)
    if first["kind"] == lib.INCIDENT_FAILED_COMMAND:
        subject = f"The command from {subject}"
    if _is_common(first):
        severity, advice = Severity.NOTE, "Nothing, if the program expects that this may fail."
    else:
        severity = Severity.WARNING
        advice = (
            f"Check the call's result, and look up {error} under {first.call} in the specification."
        )
    message = f"{subject} failed {times(calls_in(group))} with {listed(errors)}."
    finding = finding_of(group, "failed-call", severity, message, _ADVICE.get(error, advice))
    finding.object, finding.examples = None, []
    finding.details = {"error": error, "code": first["status"], "errors": errors}
    if kernel := first.process.text(first["name"]):
        finding.evidence.append(f"The kernel is {kernel}.")
        finding.details["kernel"] = kernel
    if first["query"]:
        finding.evidence.append(f"The query was {first['query']:#06x}.")
    return finding
