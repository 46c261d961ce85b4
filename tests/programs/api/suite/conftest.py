import numpy
import pyopencl as cl
import pyopencl.array
import pyopencl.tools
import pytest


@pytest.fixture(scope="session")
def context():
    return cl.create_some_context(interactive=False)


@pytest.fixture(scope="session")
def queue(context):
    return cl.CommandQueue(context)


@pytest.fixture(scope="session")
def buffer(context):
    return lambda size=1024: cl.Buffer(context, cl.mem_flags.READ_WRITE, size)


@pytest.fixture(scope="session")
def cached_buffer(buffer):
    cache = {}
    return lambda size: cache.setdefault(size, buffer(size))


@pytest.fixture(scope="session")
def pool(queue):
    return cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))


@pytest.fixture(scope="session")
def svm_pool(context, queue):
    return cl.tools.SVMPool(cl.tools.SVMAllocator(context, alignment=0, queue=queue))


@pytest.fixture(scope="module")
def array(queue):
    return cl.array.to_device(queue, numpy.ones(8, "f"))


@pytest.fixture(scope="module")
def program(context):
    return cl.Program(context, "kernel void fill(global int *a) { *a = 1; }").build()


@pytest.fixture(scope="module")
def large(buffer):
    return buffer(1 << 20)


@pytest.fixture(scope="module")
def another_large(buffer):
    return buffer(1 << 20)
