"""Blocks take a bounded part of TMPDIR."""

import sys

from support import run

BLOCKS = """
import clshim, pyopencl as cl
from clshim.capture.inprocess import scratch

scratch.MOST_BYTES = 1 << 20
context = cl.Context(cl.get_platforms()[0].get_devices())

def block(buffers):
    with clshim.tracing() as run:
        for _ in range(buffers):
            cl.Buffer(context, cl.mem_flags.READ_WRITE, 64).release()
    return " ".join(finding.message for finding in run.findings)

print([block(10_000) for _ in range(15)] == [""] * 15)  # together, well over the cap
print(block(100_000))
"""


def test_read_calls_are_freed_and_one_long_block_meets_the_cap(tmp_path):
    result = run(sys.executable, "-c", BLOCKS, env={"TMPDIR": tmp_path})
    short_ones, long_one = result.stdout.splitlines()
    assert short_ones == "True", result.stderr
    assert "incomplete" in long_one
    assert "cap of 1 MiB in TMPDIR" in long_one
