"""Forked workers with a global context and queue. Arguments: `leak` a buffer, `terminate`."""

import multiprocessing
import sys
import time

import pyopencl as cl

kept = []
forking = multiprocessing.get_context("fork")
busy = forking.Event()


def start():
    global context, queue
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)


def work():
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
    if "leak" in sys.argv:
        kept.append(buffer)
    if "terminate" in sys.argv:
        time.sleep(0.3)  # the launcher learns the signal only of a worker that it has noticed
        busy.set()
        time.sleep(60)


with forking.Pool(1, start) as pool:
    pool.apply_async(work)
    if "terminate" in sys.argv:
        busy.wait(60)
    else:
        pool.close()
        pool.join()
