"""The C structs and enums of csrc/, as NumPy types and constants."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clshim._replay import ffi, lib

__all__ = ["Row", "Rows", "dtype_of", "ffi", "lib", "pointer_to", "unpack"]

Rows = NDArray[Any]  # a structured array
Row = Any  # one of its rows


@cache
def dtype_of(struct: str) -> np.dtype[Any]:
    return _convert(ffi.typeof(f"struct {struct}"))


def unpack(struct: str, data: bytes) -> tuple[Row, bytes]:
    """The struct at the start of the data, and what follows. ValueError where it is too short."""
    dtype = dtype_of(struct)
    return np.frombuffer(data, dtype, 1)[0], data[dtype.itemsize :]


def pointer_to(array: NDArray[Any]) -> Any:
    return ffi.cast("void *", array.ctypes.data)


def _convert(ctype: Any) -> np.dtype[Any]:
    if ctype.kind == "struct":
        fields = {name: (_convert(field.type), field.offset) for name, field in ctype.fields}
        names, (formats, offsets) = list(fields), zip(*fields.values(), strict=True)
        return np.dtype(
            {"names": names, "formats": formats, "offsets": offsets, "itemsize": ffi.sizeof(ctype)}
        )
    if ctype.kind == "array" and ctype.item.cname == "char":
        return np.dtype(f"S{ctype.length}")
    if ctype.kind == "array":
        return np.dtype((_convert(ctype.item), ctype.length))
    return np.dtype("bool" if ctype.cname == "_Bool" else ctype.cname.removesuffix("_t"))
