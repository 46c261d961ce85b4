"""Fills in the stub of csrc/shim/attach/stub.c, and finds it a place in the program."""

import ctypes
import struct
from pathlib import Path

from clshim.capture.attach.safe_point import C_LIBRARY, LOADER, OTHER, AddressSpace, Thread
from clshim.capture.launch.environment import shim_path
from clshim.errors import ClshimError

SYSTEM_CALL_BYTES = 2  # the instruction's length, by which the kernel steps back to restart it
_PARAMETERS = struct.Struct("<8Q")
_FUNCTIONS = ("dlopen", "dlsym", "dlerror", "__errno_location")


def stub_code() -> bytes:
    shim = ctypes.CDLL(str(shim_path()))
    start, end = (
        ctypes.addressof(ctypes.c_char.in_dll(shim, name))
        for name in ("clshim_stub", "clshim_stub_end")
    )
    return ctypes.string_at(start, end - start)


def place_stub(
    code: bytes, space: AddressSpace, thread: Thread, request: Path
) -> tuple[int, bytes]:
    """Its address and its bytes. It goes back to where the thread is now."""
    system = space.with_roles(C_LIBRARY, LOADER)
    functions = [next(filter(None, (m.function(name) for m in system)), 0) for name in _FUNCTIONS]
    if not all(functions):
        raise ClshimError("it has no dlopen of glibc's, as a static program has not")
    shim, resume_at = bytes(shim_path()) + b"\0", thread.frames[0][0]
    parameters = _PARAMETERS.pack(
        resume_at,
        resume_at - SYSTEM_CALL_BYTES,
        *functions,
        _PARAMETERS.size + len(shim),
        thread.restart_code,
    )
    stub = code + parameters + shim + bytes(request) + b"\0"
    for module in system + space.with_roles(OTHER):  # the first are never unloaded
        if len(module.padding) >= len(stub) and module.path.startswith("/"):
            return module.padding.start, stub
    raise ClshimError("it has no room for the code that loads the shim: give -o a shorter path")
