"""failed-allocation: an allocation failed, at its creation or at its first use."""

from collections.abc import Sequence

from clshim import units
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, calls_in, finding_of
from clshim.diagnose.limits import Cause, Request
from clshim.diagnose.wording import exact_size, listed, place, times
from clshim.model.model import Model
from clshim.opencl.errors import error_name
from clshim.opencl.functions import Trait
from clshim.trace.layout import lib

FAILURES = lib.INCIDENT_FAILED_CALL, lib.INCIDENT_FAILED_COMMAND
_OUT_OF_MEMORY = {"CL_MEM_OBJECT_ALLOCATION_FAILURE", "CL_OUT_OF_HOST_MEMORY"}
_REFUSED = {"CL_OUT_OF_RESOURCES", "CL_INVALID_BUFFER_SIZE", "CL_INVALID_IMAGE_SIZE", "NULL"}

_ACCESS_FLAGS, _FINE_GRAIN_FLAG, _ATOMICS_FLAG = 0b111, 1 << 10, 1 << 11
_SVM_NEEDS = {
    _FINE_GRAIN_FLAG: (1 << 1, "CL_MEM_SVM_FINE_GRAIN_BUFFER"),
    _ATOMICS_FLAG: (1 << 3, "CL_MEM_SVM_ATOMICS"),
}
_SURE_ALIGNMENT = 128  # of the largest OpenCL C type


def is_allocation(incident: Incident) -> bool:
    error = error_name(incident["status"])
    return error in _OUT_OF_MEMORY or (Trait.ALLOCATES in incident.traits and error in _REFUSED)


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    return [_finding(group) for group in by_site(model, *FAILURES, wanted=is_allocation)]


def _finding(group: list[Incident]) -> Finding:
    first, request = group[0], Request(group[0])
    error = error_name(first["status"])
    at_creation = Trait.ALLOCATES in first.traits
    cause = _wrong_size(request, at_creation) or _wrong_svm_request(request) or _exhaustion(request)
    outcome = "returned NULL" if error == "NULL" else f"failed with {error}"
    often = f" {times(calls_in(group))}" if calls_in(group) > 1 else ""
    asked = f" for {units.size(request.size)}" if at_creation and request.size else ""
    message = f"{first.call} {outcome}{often}{asked}: {cause.reason}."

    finding = finding_of(group, "failed-allocation", _severity(group), message, cause.advice)
    finding.bytes = request.size if request.size < 1 << 63 else None
    finding.evidence = [*_sizes(group, at_creation), *request.limits(), _state(first)]
    finding.inference = cause.inference
    finding.details = request.details() | {"error": error, "at_first_use": not at_creation}
    return finding


def _severity(group: list[Incident]) -> Severity:
    """Asking for less until it fits is a way of probing."""
    return Severity.NOTE if all(map(_settled_for_less, group)) else Severity.ERROR


def _settled_for_less(incident: Incident) -> bool:
    process, series = incident.process, incident.process.tables.series
    own = series[
        (series["site"] == process.site_id(incident["stack"]))
        & (series["kind"] == incident["type"])
    ]
    return bool(
        process.exit_code == 0
        and len(own)
        and incident["size"] < 1 << 63
        and incident["first_call"] < own[0]["first_call"]
        and incident["last_ns"] <= own[0]["last_ns"]
        and 0 < own[0]["largest"] < incident["smallest_size"]
    )


def _sizes(group: list[Incident], at_creation: bool) -> list[str]:
    first = group[0]
    smallest = min(incident["smallest_size"] for incident in group)
    largest = max(incident["largest_size"] for incident in group)
    if not at_creation:
        needed = (
            f"The largest memory object that it uses is {listed(first.examples, 1)}, of "
            f"{exact_size(first['size'])}, created in {place(first.site('created_stack'))}."
        )
        return [needed] if first.examples else []
    if smallest == largest:
        return [f"It asked for {largest:,} bytes."]
    return [f"It asked for {exact_size(smallest)} up to {exact_size(largest)}."]


def _state(incident: Incident) -> str:
    granted = incident["largest_granted"]
    largest = f", and the largest size granted so far was {units.size(granted)}" if granted else ""
    return f"{units.size(incident['live_bytes'])} was live at the time{largest}."


def _wrong_size(request: Request, at_creation: bool) -> Cause | None:
    if negative := request.negative_size():
        return negative
    if at_creation and not request.size and not request.incident.call.startswith("clCreateImage"):
        return Cause("the size is 0", "Skip the allocation where there is nothing to store.")
    if not request.pieces:
        return None
    reason = f"it is {request.excess()}"
    if request.incident.object_type == "svm" and len(request.devices) > 1:
        return Cause(
            f"{reason}, and for SVM the context's smallest limit decides",
            f"{request.splitting()}, or leave that device out of the context.",
        )
    return Cause(reason, f"{request.splitting()}.")


def _wrong_svm_request(request: Request) -> Cause | None:
    if request.incident.object_type != "svm":
        return None
    flags, alignment = request.incident["flags"], request.incident["alignment"]
    if alignment.bit_count() > 1:
        return Cause(f"the alignment {alignment} is not a power of two", "Pass 0, or one that is.")
    if (
        flags & ~(_ACCESS_FLAGS | _FINE_GRAIN_FLAG | _ATOMICS_FLAG)
        or (flags & _ACCESS_FLAGS).bit_count() > 1
        or (flags & _ATOMICS_FLAG and not flags & _FINE_GRAIN_FLAG)
    ):
        return Cause(
            f"the flags {flags:#x} are not valid for SVM",
            "Pass one access flag and no host-pointer flag. CL_MEM_SVM_ATOMICS needs "
            "CL_MEM_SVM_FINE_GRAIN_BUFFER.",
        )
    for device in request.devices:
        lacking = [
            name
            for flag, (capability, name) in _SVM_NEEDS.items()
            if flags & flag and not device.svm_capabilities & capability
        ]
        if lacking or not device.svm_capabilities:
            feature = lacking[0] if device.svm_capabilities else "SVM"
            return Cause(
                f"{request.name_of(device)} does not support {feature}",
                "Check CL_DEVICE_SVM_CAPABILITIES for every device of the context, and fall back "
                "to what all have, or to buffers.",
            )
    return None


def _exhaustion(request: Request) -> Cause:
    incident, device = request.incident, request.device
    at_creation = Trait.ALLOCATES in incident.traits
    needed = incident["live_bytes"] + (request.size if at_creation else 0)
    late = (
        None if at_creation else "Drivers may allocate storage only when a command first uses it."
    )
    if device and 0 < device.global_memory < needed:
        return Cause(
            f"{units.size(needed)} would be live, and {request.name_of(device)} has "
            f"{units.size(device.global_memory)}",
            "Release what is no longer needed first, or work on the data in parts.",
            late,
        )
    if error_name(incident["status"]) == "CL_INVALID_IMAGE_SIZE":
        return Cause(
            "a dimension is 0, or over the device's limit for images",
            "Compare each with CL_DEVICE_IMAGE2D_MAX_WIDTH and its siblings.",
        )
    if not device:
        return Cause(
            "the devices' limits are not in the trace",
            "Compare the size with the limits that `clshim doctor` lists. They are recorded only "
            "when a context is created, so under clshim.tracing(), create it inside the block.",
            late,
        )
    guess = "Other processes, fragmentation or a limit on host memory may have taken the rest."
    if incident["alignment"] > _SURE_ALIGNMENT:
        guess = f"The driver may not support an alignment of {incident['alignment']:,}."
    return Cause(
        "no limit that the device states explains it",
        "Try a smaller size, and check what else uses the device and the process's limits "
        "(ulimit -v). If both are clear, send this report to the driver's vendor.",
        " ".join(filter(None, [late, guess])),
    )
