import random
import re

import pytest
from support import clshim, line_of

STEP = re.compile(r" *[\d.]+ +(\d+) .*?  ([a-z]+) +(\d+)  (cl\w+)(.*)")


def history(*arguments):
    """Each step's thread, action, references, function and the rest; and the last line."""
    shown = clshim("history", *arguments)
    assert shown.returncode == 0, shown.stderr
    lines = [line for line in shown.stdout.splitlines() if not line.startswith("~ marks")]
    return [STEP.fullmatch(line).groups() for line in lines[2:-1]], lines[-1]


def test_a_whole_life(tour):
    steps, fate = history(tour, "mem#1")
    assert [" ".join(step[1:4]) for step in steps] == [
        "create 1 clCreateBuffer",
        "retain 2 clRetainMemObject",
        "use 2 clSetKernelArg",
        "argument 2 clEnqueueNDRangeKernel",
        "argument 2 clEnqueueNDRangeKernel",  # of the clone
        "use 2 clEnqueueCopyBuffer",
        "use 2 clEnqueueCopyBuffer",
        "use 2 clCreateSubBuffer",
        "release 1 clReleaseMemObject",
        "release 0 clReleaseMemObject",
        "argument 0 clEnqueueNDRangeKernel",
    ]
    assert steps[1][0] != steps[0][0] == steps[2][0]
    assert steps[1][4].endswith(f"[retain at tour.c:{line_of('query/tour.c', 'RETAIN')}]")
    assert ["no reference was left" in step[4] for step in steps] == [False] * 10 + [True]
    assert fate == "Released, but kept alive by another object when the process exited."


@pytest.mark.parametrize(
    ("name", "fate"),
    [
        (" P1:Mem#2", "Released."),
        ("EVENT#10", "Still held, by 1 reference, when the process exited."),
    ],
)
def test_fates_under_any_spelling(tour, name, fate):
    assert history(tour, name)[1] == fate


def test_a_reused_handle_is_another_object(long_run):
    steps, _ = history(long_run, "event#39998")
    assert [step[1:3] for step in steps] == [("create", "1"), ("use", "1"), ("release", "0")]


def test_a_release_too_many(trace, build, faulty_driver):
    traced = trace(build("cases/wrapper_over_release.cpp"), env=faulty_driver)
    (finding,) = [each for each in traced.report["findings"] if each["kind"] == "over-release"]
    steps, _ = history(traced.path, finding["examples"][0])
    assert steps[-1][1:3] == ("release", "0") and "no reference was left" in steps[-1][4]


def test_a_call_in_flight(hung):
    steps, fate = history(hung, "event#1")
    assert steps[-1][1:4] == ("use", "1", "clWaitForEvents") and "(in flight)" in steps[-1][4]
    assert fate.endswith("when the process was killed.")


def test_a_process_need_only_be_named_where_several_have_the_object(two_processes):
    assert history(two_processes, "mem#9") == history(two_processes, "p2:mem#9")
    refused = clshim("history", two_processes, "mem#1")
    assert refused.returncode == 2 and "p1:mem#1, p2:mem#1" in refused.stderr


@pytest.mark.parametrize("name", ["mem#5", "mem#0", "buffer#1", "p2:mem#1", "", "mem#" + "9" * 30])
def test_an_unknown_object_lists_the_known(tour, name):
    refused = clshim("history", tour, name)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "queue#1, mem#1 to mem#4" in refused.stderr


def random_script(seed):
    """Orders for steered.c, and for each launch the buffers among its arguments."""
    chance = random.Random(seed)
    kernels, launches = [[0, 0], [0, 0]], []
    orders = ["keep 3", *(f"set {kernel} {index} 0" for kernel in (0, 1) for index in (0, 1))]
    for action in chance.choices(["set", "launch", "clone"], [10, 10, 1], k=600):
        kernel, index, buffer = map(chance.randrange, (len(kernels), 2, 3))
        orders.append(f"{action} {kernel} {index} {buffer}")
        if action == "set":
            kernels[kernel][index] = buffer
        elif action == "clone":
            kernels.append(list(kernels[kernel]))
        else:
            launches.append(set(kernels[kernel]))
    return "\n".join(orders), launches


def test_launches_follow_arguments_and_clones(trace, steered):
    script, launches = random_script(seed=7)
    path = trace(steered, input=script).path
    for buffer in range(3):
        steps, _ = history(path, f"mem#{buffer + 1}")
        assert [step[1] for step in steps].count("argument") == sum(buffer in s for s in launches)


def test_a_forgotten_object_is_asked_for(tour):
    refused = clshim("history", tour)
    assert refused.returncode == 2
    assert "name an object" in refused.stderr
