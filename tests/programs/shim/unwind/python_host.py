"""Leaks OpenCL events through ctypes from awkward places: python_host.py SCENARIO

It needs nothing but the standard library, and prints the stack of each leak as Python sees it.
"""

import asyncio
import ctypes
import json
import sys
import threading
import time
import traceback

opencl = ctypes.CDLL("libOpenCL.so.1")
opencl_with_gil = ctypes.PyDLL("libOpenCL.so.1")
for library in (opencl, opencl_with_gil):
    library.clCreateContext.restype = library.clCreateUserEvent.restype = ctypes.c_void_p

platform, device = ctypes.c_void_p(), ctypes.c_void_p()
opencl.clGetPlatformIDs(1, ctypes.byref(platform), None)
opencl.clGetDeviceIDs(platform, ctypes.c_uint64(0xFFFFFFFF), 1, ctypes.byref(device), None)
context = ctypes.c_void_p(opencl.clCreateContext(None, 1, ctypes.byref(device), None, None, None))
stacks = []


def remember(_event):
    frames = traceback.walk_stack(sys._getframe(1))
    stacks.append([(f.f_code.co_name, f.f_code.co_filename, line) for f, line in frames])


def leak(library=opencl):
    remember(library.clCreateUserEvent(context, None))


class Holder:
    def __init__(self):
        leak()

    def __del__(self):
        leak()


def generate():
    yield leak()
    yield leak()


async def wait_and_leak():
    await asyncio.sleep(0)
    leak()


def kinds_of_call():
    leak()
    leak(opencl_with_gil)
    list(generate())
    [leak() for _ in range(2)]
    sorted([1, 2], key=lambda _: leak() or 0)
    for _ in range(100):  # often enough for the interpreter to specialise it
        Holder()
    asyncio.run(wait_and_leak())


def descend(depth):
    return descend(depth - 1) if depth else leak()


def threads():
    def work(depth):
        for _ in range(50):
            descend(depth)

    workers = [threading.Thread(target=work, args=[depth]) for depth in range(8)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def reused_code():
    """Each code object is freed before the next is made, and differs from it in one thing."""
    for number in range(6):
        exec(compile("\n" * number + "leak()", "lines.py", "exec"))
    for number in range(6):
        exec(compile("leak()", f"file{number}.py", "exec"))
    for number in range(6):
        exec(compile(f"def name{number}(): leak()\nname{number}()", "names.py", "exec"))


def foreign_names():
    for name in ["größe", "数据", "𠀀"]:
        exec(compile(f"def {name}(): leak()\n{name}()", f"/{name}.py", "exec"))


def deep():
    descend(500)


def shutdown():
    """The interpreter ends while daemon threads are calling OpenCL."""

    def work():
        while True:
            opencl.clRetainDevice(device)

    for _ in range(8):
        threading.Thread(target=work, daemon=True).start()
    time.sleep(0.02)


def last_destructor():
    class Last:
        def __del__(self, create=opencl.clCreateUserEvent, context=context):
            create(context, None)  # LAST

    globals()["kept_to_the_end"] = Last()


globals()[sys.argv[1]]()
print(json.dumps(stacks))
