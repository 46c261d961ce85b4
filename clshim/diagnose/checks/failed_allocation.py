"""failed-allocation: an allocation failed, at its creation or at its first use."""

from collections.abc import Sequence

from clshim import units
from clshim.diagnose.checks.limits import Cause, Request, is_probe
from clshim.diagnose.failures.explanation import (
    add_consequences,
    add_evidence,
    consequences,
    explanations,
    have_one_reason,
    with_reason,
)
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, calls_in, finding_of
from clshim.diagnose.savings import add_holders
from clshim.diagnose.wording import exact_size, listed, place, times
from clshim.model.device_readings import DeviceState
from clshim.model.model import Model
from clshim.model.tables import UNRESTRICTED_SIZE_FLAG, IncidentKind
from clshim.opencl.errors import error_name
from clshim.opencl.functions import Trait

FAILURES = IncidentKind.FAILED_CALL, IncidentKind.FAILED_COMMAND
_OUT_OF_MEMORY = {"CL_MEM_OBJECT_ALLOCATION_FAILURE", "CL_OUT_OF_HOST_MEMORY"}
_REFUSED = {"CL_OUT_OF_RESOURCES", "CL_INVALID_BUFFER_SIZE", "CL_INVALID_IMAGE_SIZE", "NULL"}

_ACCESS_FLAGS, _FINE_GRAIN_FLAG, _ATOMICS_FLAG = 0b111, 1 << 10, 1 << 11
_SVM_NEEDS = {
    _FINE_GRAIN_FLAG: (1 << 1, "CL_MEM_SVM_FINE_GRAIN_BUFFER"),
    _ATOMICS_FLAG: (1 << 3, "CL_MEM_SVM_ATOMICS"),
}
_SURE_ALIGNMENT = 128  # of the largest OpenCL C type


def is_allocation(incident: Incident) -> bool:
    error = error_name(incident.status)
    if Trait.ALLOCATES in incident.traits:
        return error in _OUT_OF_MEMORY | _REFUSED
    if not incident.traits & (Trait.COMMAND | Trait.WAITS) and incident.call != "clFlush":
        return False
    if error == "CL_OUT_OF_RESOURCES":  # Intel's word for a full device, and others' for a fault
        return Request(incident).fills_the_devices
    if error == "CL_OUT_OF_HOST_MEMORY":
        return bool(incident.examples)
    return error in _OUT_OF_MEMORY


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    return [_finding(group) for group in by_site(model, *FAILURES, wanted=is_allocation)]


def _finding(group: list[Incident]) -> Finding:
    first, request = group[0], Request(group[0])
    error, at_creation = request.error, request.at_creation
    following, explained = consequences(group), explanations(group)
    reasons = explained[0].reasons if explained else []
    is_explained = reasons and error in reasons[0].errors.split()
    cause = (
        _wrong_dimension(request)
        or _wrong_size(request)
        or _wrong_svm_request(request)
        or _exhaustion(request)
    )
    if is_explained:
        guess = cause.inference if error == "CL_INVALID_IMAGE_SIZE" else None
        cause = Cause(reasons[0].text, reasons[0].advice, guess)
    outcome = "returned NULL" if error == "NULL" else f"failed with {error}"
    often = f" {times(calls_in(group))}" if calls_in(group) > 1 else ""
    asked = f" for {units.size(request.size)}" if at_creation and request.size else ""
    is_of_all = have_one_reason(group, explained) and _have_like_sizes(group)
    message = with_reason(f"{first.call} {outcome}{often}{asked}", cause.reason, is_of_all)

    if all(map(is_probe, group)) and all(each.call.startswith("clRelease") for each in following):
        severity, advice = Severity.NOTE, f"Nothing, if this probes for a size. {cause.advice}"
    else:
        severity, advice = Severity.ERROR, cause.advice
    finding = finding_of(group, "failed-allocation", severity, message, advice)
    has_size = (at_creation or first.examples) and request.size < 1 << 63
    finding.bytes = request.size if has_size else None
    finding.evidence = [*_sizes(group, at_creation), *request.limits(), *_state(request)]
    finding.inference = cause.inference
    finding.details = request.details() | {"error": error, "at_first_use": not at_creation}
    if state := request.measured:
        _add_measured(finding, state)
    if is_explained:
        add_evidence(finding, explained)
    elif request.fills_the_devices and not request.pieces:
        add_holders(finding, first, request.needed_bytes - request.device_set.global_memory)
    add_consequences(finding, following)
    return finding


def _add_measured(finding: Finding, state: DeviceState) -> None:
    figures = {
        "device_used_bytes": state.used,
        "device_total_bytes": state.total,
        "process_device_bytes": state.own,
        "other_processes_bytes": state.others,
    }
    finding.details |= {key: size for key, size in figures.items() if size is not None}
    reading = "At the nearest reading,"
    if state.used is not None and state.total:
        text = f"{reading} {units.size(state.used)} of the device's {units.size(state.total)} was"
        text += " really in use"
        if state.own is not None:
            text += f": {units.size(state.own)} by this process, and "
            text += f"{units.size(state.others or 0)} by others"
        finding.evidence.append(f"{text}.")
    elif state.own is not None:
        finding.evidence.append(
            f"{reading} this process really used {units.size(state.own)} of the device."
        )


def _have_like_sizes(group: list[Incident]) -> bool:
    """A size of 0, or a negative one, is a cause of its own."""
    sizes = (size for each in group for size in (each.smallest_size, each.largest_size))
    return len({(size == 0, size >= 1 << 63) for size in sizes}) == 1


def _sizes(group: list[Incident], at_creation: bool) -> list[str]:
    first = group[0]
    smallest = min(incident.smallest_size for incident in group)
    largest = max(incident.largest_size for incident in group)
    if not at_creation:
        needed = (
            f"The largest memory object that it uses is {listed(first.examples, 1)}, of "
            f"{exact_size(first.size)}, created in {place(first.site(first.created_stack))}."
        )
        return [needed] if first.examples else []
    if smallest == largest:
        return [f"It asked for {largest:,} bytes."]
    return [f"It asked for {exact_size(smallest)} up to {exact_size(largest)}."]


def _state(request: Request) -> list[str]:
    if not request.devices:
        return []
    live, granted = request.incident.live_bytes, request.incident.largest_granted
    largest = f", and the largest size granted so far was {units.size(granted)}" if granted else ""
    return [f"{units.size(live)} was live on {request.device_set.name} at the time{largest}."]


def _wrong_dimension(request: Request) -> Cause | None:
    if request.error != "CL_INVALID_IMAGE_SIZE":
        return None
    is_too_large = request.device and request.size > request.device.max_allocation
    return Cause(
        "a dimension is 0, or over the device's limit for images",
        "Compare each with CL_DEVICE_IMAGE2D_MAX_WIDTH and its siblings.",
        f"Its bytes may be refused too: it is {request.excess()}." if is_too_large else None,
    )


def _wrong_size(request: Request) -> Cause | None:
    at_creation = request.at_creation
    if negative := request.negative_size():
        return negative
    if at_creation and not request.size and not request.incident.call.startswith("clCreateImage"):
        return Cause(
            "the size is 0",
            "Skip the allocation where there is nothing to store. If there is, compute the "
            "size in size_t from the first factor on: in 32 bits, a multiple of 4 GiB wraps to 0.",
        )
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
    flags, alignment = request.incident.flags, request.incident.alignment
    if any("Intel" in device.name for device in request.devices):
        flags &= ~UNRESTRICTED_SIZE_FLAG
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


def _full_device(request: Request, late: str | None) -> Cause:
    devices, needed = request.device_set, request.needed_bytes
    has = "has" if len(devices.devices) == 1 else "together have"
    guesses = [late]
    if needed <= devices.global_memory and not request.measures_full:
        guesses.append("The driver and other processes probably hold the rest.")
    if request.error == "CL_OUT_OF_RESOURCES" and not request.at_creation:
        guesses.append("Some drivers give this error for a full device.")
    return Cause(
        f"{units.size(needed)} would be live, and {devices.name} {has} "
        f"{units.size(devices.global_memory)}",
        "Release what is no longer needed first, or work on the data in parts.",
        " ".join(filter(None, guesses)) or None,
    )


def _measured_full(request: Request, state: DeviceState, late: str | None) -> Cause:
    left = max((state.total or 0) - (state.used or 0), 0)
    advice = "Release what is no longer needed first, contexts too, or work on the data in parts."
    if (state.others or 0) > max(request.size - left, state.own or 0):
        advice = "Other processes hold most of it: end them, or choose another device."
    return Cause(f"the device had only {units.size(left)} left", advice, late)


def _exhaustion(request: Request) -> Cause:
    incident, device = request.incident, request.device
    late = None
    if not request.at_creation:
        late = "Drivers may allocate storage only when a command first uses it."
    if request.fills_the_devices:
        return _full_device(request, late)
    if (state := request.measured) and request.measures_full:
        return _measured_full(request, state, late)
    if not device:
        return Cause(
            "the devices' limits are not in the trace",
            "Compare the size with the limits that `clshim doctor` lists. They are recorded only "
            "when a context is created, so under clshim.tracing(), create it inside the block.",
            late,
        )
    guess = "Other processes, fragmentation or a limit on host memory may have taken the rest."
    smallest = min(request.devices, key=lambda each: each.global_memory)
    if 0 < smallest.global_memory < request.needed_bytes:
        guess = f"{request.name_of(smallest)} is full if most of the context's storage is on it."
    if incident.alignment > _SURE_ALIGNMENT:
        guess = f"The driver may not support an alignment of {incident.alignment:,}."
    return Cause(
        "no limit that the device states explains it",
        "Try a smaller size, and check what else uses the device and the process's limits "
        "(ulimit -v). If both are clear, send this report to the driver's vendor.",
        " ".join(filter(None, [late, guess])),
    )
