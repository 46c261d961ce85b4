"""A user's tests. Each name starts with the outcome that it has under `pytest --clshim`."""

import ctypes
import os
import unittest

import numpy
import pyopencl as cl
import pytest
from pyopencl.elementwise import ElementwiseKernel

import clshim

kept = []


@pytest.fixture
def scratch(buffer):
    return buffer()


@pytest.fixture
def tidied_up(buffer):
    kept.append(buffer())
    yield
    kept.pop()


@pytest.fixture
def not_tidied_up(buffer):
    kept.append(buffer())


def test_passed_first_to_use_wider_fixtures(array, program):
    pass


def test_failed_leak(context):
    kept.append(cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096))  # SITE


def test_passed_after_a_leak(scratch, tidied_up, buffer):
    cycle = [buffer()]
    cycle.append(cycle)


def test_failed_leak_by_a_fixture(not_tidied_up):
    pass


def test_failed_leak_of_a_fixtures_value(scratch):
    kept.append(scratch)


def test_failed_leak_of_an_event(queue):
    kept.append(cl.enqueue_marker(queue))


def test_failed_leak_of_an_array(array):
    kept.append(array + array)


def test_failed_leak_of_a_pooled_buffer(pool):
    kept.append(pool.allocate(100))


def test_failed_open_mapping(queue, large):
    kept.append(cl.enqueue_map_buffer(queue, large, cl.map_flags.READ, 0, 4, "f")[0])


def test_failed_leak_of_an_event_taken_from_an_array(array):
    array += array
    kept.append({"event": (array.events.pop(),)})


def test_failed_leak_of_pooled_svm(svm_pool):
    kept.append(svm_pool(100))


def test_passed_svm_pool(svm_pool):
    svm_pool(1 << 16)


def test_passed_pool(pool):
    pool.allocate(1 << 16)


def test_passed_events_on_a_fixtures_array(array):
    array += array
    assert array.events


def test_passed_kernel_of_a_fixtures_program(program, queue, scratch):
    program.fill(queue, (1,), None, scratch).wait()


def test_passed_held_by_a_wider_fixture(cached_buffer):
    cached_buffer(64)


def test_passed_own_context_in_pyopencls_caches():
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    ones = cl.array.to_device(queue, numpy.ones(8, "f"))
    assert cl.array.sum(ones + ones).get() == 16


@pytest.fixture(scope="module")
def global_kernel(context):
    kept.append(ElementwiseKernel(context, "float *a", "a[i] = 1"))


def test_passed_kernel_that_builds_on_first_use(global_kernel, array):
    kept[-1](array).wait()


@pytest.mark.clshim(max_peak_bytes=2048)
def test_passed_cap_leaves_out_a_dynamic_fixture(request, buffer):
    own = buffer(1024)
    request.getfixturevalue("another_large")
    assert buffer(1024).size == own.size


@pytest.mark.clshim(max_peak_bytes=2047)
def test_failed_cap(scratch, buffer):
    buffer(1024)


@pytest.mark.clshim(allow_leaks=True)
def test_passed_allowed_leak(buffer):
    kept.append(buffer())


@pytest.mark.clshim(allow_leaks=True)
def test_failed_over_release():
    ctypes.CDLL(os.environ["BINDING"]).release_twice()


@pytest.mark.clshim(allow_leak=True)
def test_failed_misspelt_marker():
    pass


@pytest.mark.clshim(max_peak_bytes="lots")
def test_failed_bad_cap():
    pass


def test_failed_by_itself(buffer):
    held = buffer()
    assert not held


def test_passed_after_a_failure(buffer):
    with pytest.raises(cl.Error):
        buffer(0)


def test_skipped_halfway(buffer):
    held = buffer()
    pytest.skip(str(held))


@pytest.mark.xfail
def test_skipped_as_an_expected_leak(buffer):
    kept.append(buffer())


def test_passed_with_a_block_inside(buffer):
    with clshim.tracing() as run:
        held = buffer()
    assert run.findings[0].bytes == held.size


class TestPlain:
    def test_passed_attribute(self, buffer):
        self.held = buffer()


class TestUnit(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.context = cl.create_some_context(interactive=False)

    def setUp(self):
        self.queue = cl.CommandQueue(self.context)

    def test_passed_attributes(self):
        self.queue.finish()

    def test_failed_leak_in_unittest(self):
        kept.append(self.queue)
