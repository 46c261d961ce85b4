import re
import signal
import subprocess

import pytest
from support import CLSHIM, clshim, line_of, report_of

from clshim.model.model import Model
from clshim.model.totals import function_totals
from clshim.units import size


def calls(*arguments):
    """The lines below the heading."""
    listed = clshim("calls", *arguments)
    assert listed.returncode == 0, listed.stderr
    return [line for line in listed.stdout.splitlines()[1:] if not line.startswith("~ marks")]


def functions(*arguments):
    return [re.search(r" (cl\w+)", line)[1] for line in calls(*arguments) if "mark:" not in line]


def summary(*arguments):
    rows = [re.split(r"\s{2,}", line) for line in calls("--summary", *arguments)]
    return {row[0]: row[1:] for row in rows}


def test_every_call_is_listed_in_order(long_run):
    lines, report = calls(long_run), report_of(long_run)
    assert len(lines) == report["processes"][0]["calls"]
    created = [int(line.split("#")[-1].split()[0]) for line in lines if "-> event#" in line]
    assert created == list(range(1, report["objects"]["event"]["created"] + 1))


def test_a_line_says_what_the_call_was_given_and_where(tour):
    text = "\n".join(calls(tour))
    site = f"[main at tour.c:{line_of('query/tour.c', 'CREATE')}]"
    assert f"clCreateBuffer context#1 bytes=1024 -> mem#1  {site}" in text
    assert 'clSetKernelArg "iota" kernel#1 mem#2 arg=0' in text
    assert 'clEnqueueNDRangeKernel "iota" queue#1 kernel#2 items=16' in text  # a clone
    assert "clEnqueueReadImage queue#1 mem#3 bytes=128" in text
    assert re.search(r"clWaitForEvents( event#\d){6} \+4 ", text)


def test_a_mark_stands_between_its_calls(tour):
    lines = calls(tour)
    (at,) = [number for number, line in enumerate(lines) if "mark:" in line]
    assert lines[at].endswith(r'--- mark: half "way"\x1b[31m')
    assert "clFinish" in lines[at - 1] and "clEnqueueCopyBuffer" in lines[at + 1]


def test_a_call_in_flight_comes_last(hung):
    site = f"steered.c:{line_of('query/steered.c', 'HANG')}]"
    assert re.search(rf"- +clWaitForEvents event#1 \(in flight\) .*{site}", calls(hung)[-1])
    assert "1 call in flight" in calls(hung, "--summary")[-1]


def test_filter_by_failure(tour):
    (line,) = calls(tour, "--failed")
    assert "FAILED: CL_INVALID_VALUE" in line
    assert line.endswith(f":{line_of('query/tour.c', 'FAILS')}]")


def test_filter_by_function(tour):
    found = functions(tour, "--function", "CLCLONEKERNEL,clRetain*", "--function", "clCreateImage")
    assert found == ["clRetainMemObject", "clCloneKernel", "clCreateImage"]


def test_filter_by_object_includes_launches(tour):
    assert functions(tour, "--object", "mem#2", "--function", "clEnqueue*") == [
        "clEnqueueNDRangeKernel",
        *["clEnqueueCopyBuffer"] * 2,
    ]


def test_filter_by_thread(tour):
    (line,) = calls(tour, "--function", "clRetainMemObject")
    assert calls(tour, "--thread", line.split()[1]) == [line]


def test_filter_by_time_takes_the_times_that_are_shown(tour):
    lines = calls(tour)
    since, until = lines[5].split()[0], lines[12].split()[0]
    expected = [line for line in lines if float(since) <= float(line.split()[0]) <= float(until)]
    assert calls(tour, "--since", since, "--until", f"{float(until) * 1000:.3f} MS") == expected


def test_filter_by_process(two_processes):
    second = report_of(two_processes)["processes"][1]
    lines = calls(two_processes, "--process", "P2")
    assert len(lines) == 1 + second["calls"] and "-> p2:mem#9" in "".join(lines)
    assert calls(two_processes, "--process", str(second["pid"])) == lines


def test_summary_agrees_with_the_replay(two_processes):
    rows = summary(two_processes)
    totals = function_totals(Model(two_processes).replay())
    assert set(rows) == {*totals, "total"}
    for name, each in totals.items():
        moved = size(each.moved_bytes) if each.moved_bytes else "-"
        assert rows[name][:2] + rows[name][-1:] == [
            f"{each.calls}",
            f"{each.failures or '-'}",
            moved,
        ]
    assert rows["total"][-1] == "640 B"


def test_summary_respects_filters(tour):
    rows = summary(tour, "--failed")
    assert {name: row[0] for name, row in rows.items()} == {
        "clEnqueueCopyBuffer": "1",
        "total": "1",
    }


def test_no_match_is_said_on_stderr(tour):
    listed = clshim("calls", tour, "--function", "clFlush")
    assert (listed.returncode, listed.stdout, listed.stderr) == (0, "", "clshim: no call matches\n")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--function", "clFinnish"], r"did you mean clFinish\?.*clBuildProgram, clCloneKernel"),
        (["--object", "mem#99"], "mem#1 to mem#4"),
        (["--thread", "1"], r"no thread 1: the trace has \d+, \d+"),
        (["--process", "p7"], r"the trace has p1 \(pid"),
        (["--since", "noon"], "not a time"),
        (["--since", "2", "--until", "1"], "earlier"),
    ],
)
def test_a_bad_filter_gets_one_line(tour, arguments, said):
    listed = clshim("calls", tour, *arguments)
    assert (listed.returncode, listed.stdout, listed.stderr.count("\n")) == (2, "", 1)
    assert re.search(said, listed.stderr)


@pytest.mark.parametrize("arguments", [["calls"], ["history", "context#1"]])
def test_quiet_when_the_reader_leaves(long_run, arguments):
    command = [CLSHIM, arguments[0], long_run, *arguments[1:]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as listing:
        assert listing.stdout.readline()
        listing.stdout.close()
        assert listing.stderr.read() == b""
        assert listing.wait() in (0, -signal.SIGPIPE)
