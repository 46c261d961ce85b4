"""Keeps arrays of sizes that say nothing about a pool, or the wrong thing."""

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
kept = []
for step in range(100):
    kept.append(cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 999))  # PLAIN
    kept.append(cl.array.empty(queue, 1023, np.uint8))  # ARRAY
    kept.append(cl.array.empty(queue, 1, np.float32, allocator=pool))  # SCALAR
    kept.append(cl.array.empty(queue, 1 + step, np.float32, allocator=pool))  # MIXED
    queue.finish()
