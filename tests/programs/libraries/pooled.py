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
if "svm" in sys.argv:  # its blocks are freed by commands
    allocator = cl.tools.SVMPool(cl.tools.SVMAllocator(queue.context, alignment=0, queue=queue))
length = 1 << (10 if "small" in sys.argv else 18)
history = []


def scratch():
    cl.array.empty(queue, length, np.float32, allocator=allocator)  # SCRATCH


def keep():
    history.append(cl.array.empty(queue, length, np.float32, allocator=allocator))  # KEEP


for _ in range(100):
    scratch()
    keep()
    if "trim" in sys.argv:
        del history[:-2]
    if "wait" in sys.argv:
        queue.finish()
if "exit" in sys.argv:
    os._exit(0)
