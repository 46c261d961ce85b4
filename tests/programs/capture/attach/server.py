"""Keeps a buffer for each line of input. PyOpenCL is imported at the first."""

import sys

kept = []
print("ready", flush=True)
for line in sys.stdin:
    import pyopencl as cl

    context = kept[0].context if kept else cl.Context(cl.get_platforms()[0].get_devices())
    kept.append(cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096))  # SITE
    if line == "tracing\n":
        import clshim

        with clshim.tracing() as run:
            kept.append(cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096))
        assert [finding.count for finding in run.findings] == [1]
    print("ok", flush=True)
print("done")
