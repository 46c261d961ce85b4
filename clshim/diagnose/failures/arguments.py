"""A failed call's arguments, as text."""

from clshim.diagnose.failures.call import FailedCall, number, vector
from clshim.opencl.constants import (
    IMAGE_TYPES,
    MapFlag,
    MemFlag,
    constant_name,
    flag_names,
    format_name,
)
from clshim.opencl.signatures import POINTEES, Pointee, is_32_bit

_MOST_LISTED = 8
_UNSHOWN = {"errcode_ret", "user_data", "param_value_size_ret"}
_HEXADECIMAL = {"param_name", "device_type", "buffer_create_type", "addressing_mode", "filter_mode"}
_NUMBER_ENDINGS = ("size", "offset", "pitch", "width", "height", "depth")


def shown_arguments(call: FailedCall) -> dict[str, str]:
    return {name: _shown(call, name) for name in call.parameters if name not in _UNSHOWN}


def _shown(call: FailedCall, name: str) -> str:
    value = call[name]
    if name in POINTEES and value:
        return _pointee(call, name) or f"{value:#x}"
    if name == "map_flags" or (name == "flags" and call.name == "clEnqueueSVMMap"):
        return flag_names(MapFlag(value))
    if name == "flags":
        return hex(value) if call.name.startswith("clEnqueue") else flag_names(MemFlag(value))
    if name in _HEXADECIMAL:
        return hex(value)
    if name == "execution_status":
        return str(value - (value >> 31 << 32))
    is_output = call.name == "clEnqueueMapImage" and name.endswith("pitch")
    is_size = name.endswith(_NUMBER_ENDINGS) and name not in POINTEES and not is_output
    if is_size or is_32_bit(call.name, name):
        return number(value)
    if name == "arg_value" and call.name == "clSetKernelArg" and len(call.involved) > 1:
        return f"&{call.name_of(call.involved[1])}"
    return _handle(call, value)


def _handle(call: FailedCall, handle: int) -> str:
    if known := call.object_at(handle):
        return call.name_of(known)
    return f"{handle:#x}" if handle else "NULL"


def _pointee(call: FailedCall, name: str) -> str | None:
    words = call.words(name)
    if POINTEES[name] == Pointee.TEXT:
        return None if call.text(name) is None else f'"{call.text(name)}"'
    if POINTEES[name] == Pointee.IMAGE_FORMAT:
        return format_name(*call.image_format) if call.image_format else None
    if POINTEES[name] == Pointee.IMAGE_DESCRIPTION and (image := call.image_description):
        fields = list(image._asdict().items())[1:-1]
        shown = [f"{field} {number(value)}" for field, value in fields if value]
        shown += [_handle(call, image.mem_object)] * bool(image.mem_object)
        return f"{{{', '.join([constant_name(IMAGE_TYPES, image.type), *shown])}}}"
    if POINTEES[name] == Pointee.HANDLES and words:
        handles = [_handle(call, word) for word in words[:_MOST_LISTED]]
        return f"{{{', '.join(handles + ['...'] * (len(words) > _MOST_LISTED))}}}"
    return vector(words) if words else None
