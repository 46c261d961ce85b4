"""A user's test suite, in which two tests write past the end of a buffer."""

import numpy as np
import pyopencl as cl
import pytest

SOURCE = "kernel void fill(global int *out) { out[get_global_id(0)] = 1; }"


@pytest.fixture(scope="module")
def device():
    context = cl.create_some_context(interactive=False)
    return cl.CommandQueue(context), cl.Program(context, SOURCE).build().fill


@pytest.mark.parametrize("items", [64, 65, 63, 66, 62])
def test_fill(device, items):
    queue, fill = device
    result = np.empty(64, np.int32)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, result.nbytes)
    fill(queue, (items,), None, buffer)
    cl.enqueue_copy(queue, result, buffer)
    assert result[0] == 1
