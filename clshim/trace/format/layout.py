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
def dtype_of(struct: str, without: tuple[str, ...] = ()) -> np.dtype[Any]:
    return _convert(ffi.typeof(f"struct {struct}"), without)


def unpack(struct: str, data: bytes) -> tuple[Row, bytes]:
    """The struct at the start of the data, and what follows. ValueError where it is too short."""
    dtype = dtype_of(struct)
    return np.frombuffer(data, dtype, 1)[0], data[dtype.itemsize :]


def pointer_to(array: NDArray[Any]) -> Any:
    return ffi.cast("void *", array.ctypes.data)


def _convert(ctype: Any, without: tuple[str, ...] = ()) -> np.dtype[Any]:
    if ctype.kind == "struct":
        kept = [(name, field) for name, field in ctype.fields if name not in without]
        fields = {name: (_convert(field.type), field.offset) for name, field in kept}
        names, (formats, offsets) = list(fields), zip(*fields.values(), strict=True)
        return np.dtype(
            {"names": names, "formats": formats, "offsets": offsets, "itemsize": ffi.sizeof(ctype)}
        )
    if ctype.kind == "array" and ctype.item.cname == "char":
        return np.dtype(f"S{ctype.length}")
    if ctype.kind == "array":
        return np.dtype((_convert(ctype.item), ctype.length))
    if ctype.kind == "enum" or ctype.cname in ("int", "unsigned int", "size_t"):
        return np.dtype(f"{'i' if ctype.cname == 'int' else 'u'}{ffi.sizeof(ctype)}")
    return np.dtype("bool" if ctype.cname == "_Bool" else ctype.cname.removesuffix("_t"))
