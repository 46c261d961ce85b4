import json
import os
import signal

import pytest
from support import CLSHIM, ROOT, alarms, clshim, wait_until

from clshim.model.model import Model
from clshim.model.moments import When
from clshim.model.totals import total_calls
from clshim.model.window import WindowModel

REQUESTS = (
    *("leak 2", "cache 5", "fail 1", "@before"),
    *("leak 3", "evict 4", "cache 2", "churn 50", "fail 2", "mark inside", "event 7", "@after"),
    *("@idle", "evict 3", "leak 11"),
)


def window(path, *options):
    reported = clshim("report", path, "--format", "json", *options)
    assert reported.returncode == 0, reported.stderr
    return json.loads(reported.stdout)


def counts(report):
    return sorted((each["kind"], each["object"] or "", each["count"]) for each in alarms(report))


@pytest.fixture(scope="module", params=["whole", "folded"])
def running(serve, request):
    server = serve("--keep", "256K" if request.param == "folded" else "2G").ask(*REQUESTS)
    if request.param == "folded":
        server.ask("churn 200000")
        wait_until(lambda: any(server.path.glob("*.checkpoint")))
    return server.ask("@late", "event 1").path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--since before --until after",
         [("failed-call", "", 2), ("leak", "event", 7), ("leak", "mem", 5)]),
        ("--since before --until inside", [("failed-call", "", 2), ("leak", "mem", 5)]),
        ("--since inside", [("leak", "event", 8), ("leak", "mem", 11)]),
        ("--since after --until late", [("leak", "mem", 11)]),
        ("--since late", [("leak", "event", 1)]),
        ("--since after --until idle", []),
    ],
)  # fmt: skip
def test_a_window_of_a_running_process_holds_what_it_left_behind(running, options, expected):
    assert counts(window(running, *options.split())) == expected


def test_a_window_counts_its_own_calls_and_names_objects_as_the_whole_trace_does(running):
    report = window(running, "--since", "before", "--until", "inside")
    assert "in 111 OpenCL calls between 'before' and 'inside'" in report["verdict"]
    leak = next(each for each in report["findings"] if each["kind"] == "leak")
    assert (leak["examples"][0], leak["bytes"]) == ("mem#8", 3 * 4096 + 2 * 100)


def test_a_window_from_the_start_holds_the_context_too(running):
    assert ("leak", "context", 1) in counts(window(running, "--until", "before"))


def test_a_pack_has_the_same_windows(running, tmp_path):
    assert clshim("pack", running, "-o", tmp_path / "run.zst").returncode == 0
    for options in (["--since", "before", "--until", "after"], ["--since", "inside"]):
        assert counts(window(tmp_path / "run.zst", *options)) == counts(window(running, *options))


def test_a_window_is_drawn(running, tmp_path):
    drawn = clshim("plot", running, "--since=before", "--until=after", "-o", tmp_path / "it.svg")
    assert drawn.returncode == 0, drawn.stderr
    assert "7 events" in (tmp_path / "it.svg").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--since befor", "its marks are 'before' ("),
        ("--since after --until before", "does not come after"),
        ("--since late --until 9h", "yet to come"),
        ("--since 9h", "past the end"),
    ],
)
def test_a_window_that_cannot_be_judged_is_refused(running, options, words):
    refused = clshim("report", running, *options.split())
    assert refused.returncode == 2
    assert words in refused.stderr


def test_a_time_is_refused_only_where_it_is_folded(running):
    mark = WindowModel(running).between(When("after", None), None).window.since
    reported = clshim("report", running, "--since", f"{mark.time_ns}ns")
    if list(running.glob("*.checkpoint")):
        assert (reported.returncode, "needs a mark" in reported.stderr) == (2, True)
    else:
        assert "leak: 11 memory objects" in reported.stdout


def test_listings_show_marks_from_outside(running):
    late = WindowModel(running).between(When("late", None), None).window.since
    assert clshim("calls", running, "--since", f"{late.time_ns}ns").stdout.count("late") == 1


def test_a_death_belongs_only_to_the_windows_that_hold_it(serve):
    server = serve().ask("mark a", "leak 2", "mark b", "churn 1")
    os.kill(Model(server.path).processes[0].header.pid, signal.SIGKILL)
    server.launcher.communicate()
    assert counts(window(server.path, "--since=a", "--until=b")) == [("leak", "mem", 2)]
    (crash,) = alarms(window(server.path, "--since=b"))
    assert crash["message"] == "The program died of SIGKILL outside any OpenCL call."
    assert "has ended" in clshim("mark", server.path, "c").stderr


def test_a_worker_that_died_before_a_window_is_no_part_of_it(trace, server_program, tmp_path):
    script = f"""
        mkfifo in out; {server_program} <in >out & exec 3>in 4<out
        echo leak 1 >&3; read done <&4; {CLSHIM} mark $CLSHIM_TRACE alive
        kill -9 $!; wait; {CLSHIM} mark $CLSHIM_TRACE dead
        echo leak 2 | {server_program}
    """
    path = trace("sh", "-c", script, cwd=tmp_path).path
    assert counts(window(path, "--since=dead")) == [("leak", "mem", 2)]
    assert counts(window(path, "--since=alive", "--until=dead")) != []
    assert {kind for kind, *_ in counts(window(path, "--until=alive"))} == {"leak"}


def test_a_stop_of_recording_matters_only_to_the_windows_that_reach_it(serve):
    server = serve("--max-size", "300K")
    path = server.ask("mark a", "leak 2", "mark b", "churn 100000").finish()
    assert counts(window(path, "--since=a", "--until=b")) == [("leak", "mem", 2)]
    assert [kind for kind, *_ in counts(window(path, "--since=b"))] == ["incomplete"]


def test_two_windows_of_format_1_share_its_calls():
    path = ROOT / "tests" / "trace" / "format-1"
    whole = Model(path).replay()
    middle = When("", int(whole.processes[0].samples.start_ns[-2]))
    halves = [
        WindowModel(path).between(*ends).replay() for ends in ((None, middle), (middle, None))
    ]
    assert all(map(total_calls, halves))
    assert sum(map(total_calls, halves)) == total_calls(whole)
