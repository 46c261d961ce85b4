"""The names of the flags and enumerations that explanations of failed calls show."""

import enum


class MemFlag(enum.IntFlag):
    READ_WRITE, WRITE_ONLY, READ_ONLY = 1 << 0, 1 << 1, 1 << 2
    USE_HOST_PTR, ALLOC_HOST_PTR, COPY_HOST_PTR = 1 << 3, 1 << 4, 1 << 5
    HOST_WRITE_ONLY, HOST_READ_ONLY, HOST_NO_ACCESS = 1 << 7, 1 << 8, 1 << 9
    SVM_FINE_GRAIN_BUFFER, SVM_ATOMICS, KERNEL_READ_AND_WRITE = 1 << 10, 1 << 11, 1 << 12


class MapFlag(enum.IntFlag):
    READ, WRITE, WRITE_INVALIDATE_REGION = 1, 2, 4


class ImageType(enum.IntEnum):
    IMAGE2D, IMAGE3D, IMAGE2D_ARRAY, IMAGE1D, IMAGE1D_ARRAY, IMAGE1D_BUFFER = range(0x10F1, 0x10F7)


def _numbered(first: int, names: str) -> dict[int, str]:
    return {number: f"CL_{name}" for number, name in enumerate(names.split(), first)}


IMAGE_TYPES = {each.value: f"CL_MEM_OBJECT_{each.name}" for each in ImageType}
CHANNEL_ORDERS = _numbered(
    0x10B0,
    "R A RG RA RGB RGBA BGRA ARGB INTENSITY LUMINANCE Rx RGx RGBx DEPTH DEPTH_STENCIL sRGB sRGBx "
    "sRGBA sBGRA ABGR",
)
CHANNEL_TYPES = _numbered(
    0x10D0,
    "SNORM_INT8 SNORM_INT16 UNORM_INT8 UNORM_INT16 UNORM_SHORT_565 UNORM_SHORT_555 "
    "UNORM_INT_101010 SIGNED_INT8 SIGNED_INT16 SIGNED_INT32 UNSIGNED_INT8 UNSIGNED_INT16 "
    "UNSIGNED_INT32 HALF_FLOAT FLOAT UNORM_INT24 UNORM_INT_101010_2",
)
ADDRESS_SPACES = {0x119B: "global", 0x119C: "local", 0x119D: "constant"}


def constant_name(names: dict[int, str], value: int) -> str:
    return names.get(value, f"{value:#x}")


def flag_names(flags: MemFlag | MapFlag) -> str:
    prefix = "CL_MEM_" if isinstance(flags, MemFlag) else "CL_MAP_"
    known = [flag for flag in type(flags) if flag & flags]
    rest = int(flags) - sum(known)
    return " | ".join([f"{prefix}{flag.name}" for flag in known] + [hex(rest)] * bool(rest)) or "0"


def format_name(order: int, channel_type: int) -> str:
    return (
        f"{{{constant_name(CHANNEL_ORDERS, order)}, {constant_name(CHANNEL_TYPES, channel_type)}}}"
    )
