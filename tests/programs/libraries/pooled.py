"""One function asks a MemoryPool for each new block, and another keeps it."""

import os
import sys

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
allocator = cl.tools.ImmediateAllocator(queue)
if "pool" in sys.argv:
    allocator = cl.tools.MemoryPool(allocator)
history = []


def scratch():
    cl.array.empty(queue, 1 << 18, np.float32, allocator=allocator)  # SCRATCH


def keep():
    history.append(cl.array.empty(queue, 1 << 18, np.float32, allocator=allocator))  # KEEP


for _ in range(100):
    scratch()
    keep()
    if "trim" in sys.argv:
        del history[:-2]
    if "wait" in sys.argv:
        queue.finish()
if "exit" in sys.argv:
    os._exit(0)
