"""What is said of a process that a signal ended, that crashed as it exited, or that was forked."""

import json
import sys

import pytest
from support import PROGRAMS, alarms, clshim, kinds


@pytest.fixture(scope="module")
def scenario(build, trace):
    return lambda name, **options: trace(build("diagnose/endings.c"), name, **options)


@pytest.fixture(scope="module")
def terminated(scenario):
    return scenario("terminated_holding_a_buffer")


def test_a_process_that_is_ended_holding_objects_is_unjudged(terminated):
    [finding] = alarms(terminated.report)
    assert (finding["kind"], finding["severity"]) == ("unjudged", "warning")
    assert finding["details"]["held"] == {"context": 1, "queue": 1, "mem": 1}


def test_a_context_and_its_queue_are_nothing_to_judge(scenario):
    assert kinds(scenario("terminated_idle").report) == []


@pytest.mark.parametrize("output", ["text", "sarif", "junit", "html"])
def test_unjudged_is_in_every_output(terminated, output):
    assert (
        "so its leaks are unknown" in clshim("report", terminated.path, "--format", output).stdout
    )


def test_unjudged_fails_the_gate_unless_suppressed(terminated, tmp_path):
    gate = ["report", terminated.path, "--error-exitcode", "9"]
    assert clshim(*gate).returncode == 9
    proposed = clshim("report", terminated.path, "--format", "suppressions").stdout
    for lines in ("unjudged:*", proposed):
        (tmp_path / "known").write_text(lines)
        assert clshim(*gate, "--suppressions", tmp_path / "known").returncode == 0


def test_two_runs_that_are_ended_alike_do_not_differ(terminated, scenario):
    again = scenario("terminated_holding_a_buffer")
    assert clshim("diff", terminated.path, again.path, "--error-exitcode", "9").returncode == 0


def test_a_crash_after_recording_stopped_is_not_described_from_older_calls(scenario):
    traced = scenario("crashes_after_many_calls", flags=["--max-size", "256K"])
    assert "live where the trace ends" in traced.result.stderr
    crash, incomplete = alarms(traced.report)
    assert (crash["kind"], crash["call"], incomplete["kind"]) == ("crash", None, "incomplete")
    assert "after recording had stopped" in crash["message"]
    for stale in ("outside any", "It held", "last call"):
        assert stale not in json.dumps(crash)


def test_a_crash_before_the_exit_is_not_during_it(scenario):
    [crash] = alarms(scenario("crashes_after_many_calls").report)
    assert crash["details"]["during_exit"] is False
    assert "outside any OpenCL call" in crash["message"]


@pytest.mark.parametrize(
    ("name", "call"),
    [("crashes_in_exit_handler", None), ("crashes_as_a_thread_exits", "clReleaseMemObject")],
)
def test_a_crash_in_an_exit_handler_is_during_exit(scenario, name, call):
    [crash] = alarms(scenario(name).report)
    assert (crash["call"], crash["details"]["during_exit"]) == (call, True)
    assert "exiting" in crash["message"] and "before main returns" in crash["advice"]


def test_buffers_that_are_mapped_once_and_released_give_a_warning(scenario):
    [finding] = alarms(scenario("releases_mapped_buffers").report)
    assert (finding["kind"], finding["severity"], finding["count"]) == (
        "open-mapping",
        "warning",
        3,
    )


@pytest.mark.parametrize("name", ["children_fail_on_and_on", "children_use_parents_objects"])
def test_one_fork_mistake_gives_one_finding(scenario, faulty_driver, name):
    [finding] = scenario(name, env=faulty_driver | {"FAIL_AFTER_FORK": 1}).report["findings"]
    assert (finding["kind"], finding["severity"]) == ("use-after-fork", "error")
    assert finding["details"]["parent_call"] == "clGetPlatformIDs"
    [parent] = [stack for stack in finding["stacks"] if stack["role"] == "parent"]
    assert parent["frames"][0]["function"] == "env_open"


def test_a_childs_own_mistake_is_not_put_down_to_the_fork(scenario):
    assert kinds(scenario("children_make_their_own_mistake").report) == ["failed-call"]


@pytest.mark.parametrize(
    ("arguments", "wanted"), [([], []), (["leak"], [("leak", "mem")])], ids=["tidy", "leaking"]
)
def test_a_forked_workers_global_context_and_queue_are_no_leak(trace, arguments, wanted):
    report = trace(sys.executable, PROGRAMS / "diagnose/pool_workers.py", *arguments).report
    assert [(finding["kind"], finding["object"]) for finding in alarms(report)] == wanted


def test_nor_are_those_of_a_worker_from_os_fork(trace):
    script = """
import os, pyopencl as cl
if not os.fork():
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    os._exit(0)
os.wait()
"""
    report = trace(sys.executable, "-c", script).report
    assert (report["objects"]["queue"]["released"], kinds(report)) == (0, [])


@pytest.mark.parametrize("ending", ["os._exit(0)", "ctypes.CDLL(None).exit(0)"])
def test_os_exit_is_mentioned_only_to_a_script_that_left_by_it(trace, ending):
    script = f"""
import ctypes, os, pyopencl as cl
context = cl.create_some_context(interactive=False)
{ending}
"""
    [finding] = alarms(trace(sys.executable, "-c", script).report)
    assert ("os._exit" in finding["advice"]) == ("os._exit" in ending)


def test_a_worker_that_its_pool_terminates_does_not_pass(trace):
    report = trace(
        sys.executable, PROGRAMS / "diagnose/pool_workers.py", "leak", "terminate"
    ).report
    [finding] = alarms(report)
    # Before Linux 6.15, only the parent learns the signal.
    assert finding["kind"] == ("unjudged" if report["processes"][0]["signal"] else "incomplete")
    assert "close() and join()" in finding["advice"]
