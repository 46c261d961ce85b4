"""The rules for a launch's sizes and local memory."""

import math

from clshim.diagnose.failures.call import FailedCall, Reason, Reasons, is_negative, number, vector

_GROUP = "CL_INVALID_WORK_GROUP_SIZE"
_OR_NULL = "or pass NULL, which lets the driver choose"


def _sizes(call: FailedCall, parameter: str) -> list[int]:
    return call.words(parameter, call["work_dim"]) if "work_dim" in call else []


def dimensions(call: FailedCall) -> Reasons:
    if "work_dim" not in call or not call.devices:
        return
    most = max(limits.max_dimensions for _, limits in call.devices)
    if most and not 0 < call["work_dim"] <= most:
        yield Reason(
            f"work_dim is {call['work_dim']}, and must be from 1 to {most}",
            "Pass the number of dimensions, which is the length of global_work_size.",
            "CL_INVALID_WORK_DIMENSION",
        )


def global_size(call: FailedCall) -> Reasons:
    if "work_dim" not in call:
        return
    error = "CL_INVALID_GLOBAL_WORK_SIZE"
    sizes, offsets = _sizes(call, "global_work_size"), _sizes(call, "global_work_offset")
    is_refused = call.error in (error, "CL_INVALID_VALUE")  # from OpenCL 2.1, no work is allowed
    if is_refused and not call["global_work_size"]:
        yield Reason("global_work_size is NULL", "Pass the number of work-items.", error)
    bits = max((limits.address_bits for _, limits in call.devices), default=0) or 64
    for axis, size in enumerate(sizes):
        name = f"global_work_size[{axis}]"
        if is_refused and not size:
            yield Reason(f"{name} is 0", "Skip the launch where there is no work.", error)
        elif is_negative(size):
            yield Reason(f"{name} is {number(size)}", "Compute the size in size_t.", error)
        elif size >> bits:
            yield Reason(
                f"{name} is {size}, and the device's size_t has {bits} bits",
                "Split the work into several launches.",
                error,
            )
        elif offsets and (size + offsets[axis]) >> bits:
            yield Reason(
                f"global_work_offset[{axis}] is {number(offsets[axis])}, so with the size {size} "
                f"it overflows the device's {bits}-bit size_t",
                "Pass an offset that is not negative, and small enough.",
                "CL_INVALID_GLOBAL_OFFSET",
            )


def required_group(call: FailedCall) -> Reasons:
    required = call.note.kernel.required_group if call.note.kernel else []
    if "work_dim" not in call or not any(required):
        return
    local = _sizes(call, "local_work_size")
    if local and [*local, 1, 1][:3] != required:
        given = vector(local)
    elif not call["local_work_size"] and call.error == _GROUP:  # some drivers allow NULL
        given = "NULL"
    else:
        return
    yield Reason(
        f"local_work_size is {given}, and the kernel is declared with "
        f"reqd_work_group_size({', '.join(map(str, required))})",
        f"Pass {vector(required)} as the local size, or change the kernel's attribute.",
        _GROUP,
    )


def _fitting_group(call: FailedCall) -> str:
    """A local size that divides the global size and keeps every limit, near the one given."""
    sizes, local = _sizes(call, "global_work_size"), _sizes(call, "local_work_size")
    if not (call.device and call.note.kernel and call.note.kernel.max_group_items and sizes):
        return ""
    room = call.note.kernel.max_group_items
    wanted = [max(1, min(pair)) for pair in zip(local, call.device[1].max_group, strict=False)]
    while math.prod(wanted) > room:
        wanted[wanted.index(max(wanted))] //= 2
    fitting = [
        next(each for each in range(min(most, 1 << 16), 0, -1) if size % each == 0)
        for size, most in zip(sizes, wanted, strict=False)
    ]
    return "" if math.prod(fitting) == 1 else vector(fitting)


def _smaller_group(call: FailedCall) -> str:
    example = _fitting_group(call)
    return f"Use a local size {f'such as {example}' if example else 'within that'}, {_OR_NULL}."


def group_limits(call: FailedCall) -> Reasons:
    local = _sizes(call, "local_work_size")
    if 0 in local:
        yield Reason(
            f"local_work_size[{local.index(0)}] is 0",
            f"Pass at least 1 in every dimension, {_OR_NULL}.",
            f"{_GROUP} CL_INVALID_WORK_ITEM_SIZE",
        )
    if not local or not call.device:
        return
    device, limits = call.device
    items, of_kernel = math.prod(local), call.note.kernel.max_group_items if call.note.kernel else 0
    group = f"a work-group of {' x '.join(map(number, local))}"
    group += f" = {items} work-items" if len(local) > 1 else " work-items"
    if 0 < of_kernel < min(items, limits.max_group_items):
        yield Reason(
            f"{group} is over the {of_kernel} that this kernel allows on {device} "
            "(CL_KERNEL_WORK_GROUP_SIZE)",
            _smaller_group(call),
            f"{_GROUP} CL_OUT_OF_RESOURCES",
            (f"The device allows other kernels up to {limits.max_group_items}.",),
        )
    elif 0 < limits.max_group_items < items:
        yield Reason(
            f"{group} is over the {limits.max_group_items} that {device} allows "
            "(CL_DEVICE_MAX_WORK_GROUP_SIZE)",
            _smaller_group(call),
            _GROUP,
        )
    for axis, (size, most) in enumerate(zip(local, limits.max_group, strict=False)):
        if 0 < most < size:
            yield Reason(
                f"local_work_size[{axis}] is {number(size)}, and {device} allows {most} in that "
                "dimension (CL_DEVICE_MAX_WORK_ITEM_SIZES)",
                _smaller_group(call),
                f"CL_INVALID_WORK_ITEM_SIZE {_GROUP}",
            )


def divisibility(call: FailedCall) -> Reasons:
    """Uneven groups can be allowed, so this counts only where the driver refused the group."""
    sizes, local = _sizes(call, "global_work_size"), _sizes(call, "local_work_size")
    if call.error != _GROUP or not sizes or not local or 0 in local:
        return
    pairs = list(zip(sizes, local, strict=True))
    rounded = vector(size + -size % group for size, group in pairs)
    is_required = call.note.kernel and any(call.note.kernel.required_group)
    example = "" if is_required else _fitting_group(call)
    other = f" Or use a local size that divides it, such as {example}, or NULL." if example else ""
    for axis, (size, group) in enumerate(pairs):
        if size % group:
            yield Reason(
                f"global_work_size[{axis}] is {number(size)}, which is not a multiple of "
                f"local_work_size[{axis}], {number(group)}",
                f"Round the global size up to {rounded}, and have the kernel skip the extra "
                f"work-items.{other}",
                _GROUP,
            )


def local_memory(call: FailedCall) -> Reasons:
    if call.note.kernel and call.device and call.name.startswith("clEnqueue"):
        needed, (device, limits) = call.note.kernel.local_bytes, call.device
        if 0 < limits.local_bytes < needed:
            yield Reason(
                f"the kernel needs {needed} bytes of local memory, and {device} has "
                f"{limits.local_bytes} (CL_DEVICE_LOCAL_MEM_SIZE)",
                f"Shrink its local arrays and local arguments by {needed - limits.local_bytes} "
                "bytes in all.",
                "CL_OUT_OF_RESOURCES CL_INVALID_VALUE",
            )


RULES = dimensions, global_size, required_group, group_limits, divisibility, local_memory
