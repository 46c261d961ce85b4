"""Launches a tiny kernel through PyOpenCL, again and again: launch_loop.py LAUNCHES PER_WAIT"""

import sys
import time

import pyopencl as cl

SOURCE = "kernel void fill(global int *a) { a[get_global_id(0)] = 1; }"


def main() -> None:
    context = cl.Context([cl.get_platforms()[0].get_devices()[0]])
    queue = cl.CommandQueue(context)
    fill = cl.Kernel(cl.Program(context, SOURCE).build(), "fill")
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096)
    fill(queue, (64,), None, buffer).wait()  # the first launch compiles the kernel

    iterations, launches_per_wait = map(int, sys.argv[1:])
    start = time.perf_counter_ns()
    for iteration in range(iterations):
        fill(queue, (64,), None, buffer)
        if iteration % launches_per_wait == 0:
            queue.finish()
    queue.finish()
    print(f"{(time.perf_counter_ns() - start) / iterations:.1f} ns/launch")


if __name__ == "__main__":
    main()
