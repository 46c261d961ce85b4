"""Loads one driver as an ICD loader would, which says nothing when that fails. Prints why not."""

import ctypes
import os
import sys

_ENTRY_POINT = b"clIcdGetPlatformIDsKHR"


def failure(library: str) -> str:
    try:
        look_up = ctypes.CDLL(library).clGetExtensionFunctionAddress
    except OSError as error:
        return str(error)
    except AttributeError:
        return "it is not an OpenCL driver: it has no clGetExtensionFunctionAddress"
    look_up.restype = ctypes.c_void_p
    if not (address := look_up(_ENTRY_POINT)):
        return f"it is not an installable driver: it has no {_ENTRY_POINT.decode()}"
    words = (ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)
    count = ctypes.c_uint()
    status = ctypes.CFUNCTYPE(ctypes.c_int, *words)(address)(0, None, ctypes.byref(count))
    if status or not count.value:
        return (
            f"it offers no platform (status {status}): its device or kernel module may be missing"
        )
    return ""


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # a driver may print
        answer.write(os.fsencode(failure(sys.argv[1])))
