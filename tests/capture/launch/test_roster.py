"""Every process that should have been recorded is, or else the trace is `incomplete`."""

import os
import shutil
import subprocess
import sys

import pytest
from support import CLSHIM, alarms, clshim, kinds, report_of, run, wait_until

from clshim.capture.launch.environment import shim_path
from clshim.trace.files import is_held
from clshim.trace.format.roster import ROSTER_FILE

AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")


@pytest.fixture
def workers(build):
    return build("capture/workers.c")


@pytest.fixture
def leaky(build):
    return build("capture/process_tree.c")


def assert_gap(report, reason):
    (finding,) = alarms(report)
    assert finding["kind"] == "incomplete"
    assert reason in str(finding)
    return str(finding)


def wait_for_all(path):
    wait_until(lambda: not is_held(path / ROSTER_FILE))


@AS_ROOT
def test_a_worker_that_changes_its_user(trace, workers):
    assert "changes its user" in assert_gap(trace(workers, "setuid").report, "Permission denied")


def test_a_worker_that_cannot_create_its_file(trace, workers, tmp_path):
    report = trace(workers, "moves-folder", cwd=tmp_path).report
    assert_gap(report, "workers moves-folder) called OpenCL but could not create its file")


def test_a_program_that_starts_out_of_reach_of_the_trace(trace, workers, tmp_path):
    script = '"$0"; mv "$CLSHIM_TRACE" moved; "$0"; mv moved "$CLSHIM_TRACE"'
    assert_gap(trace("sh", "-c", script, workers, cwd=tmp_path).report, "could not create its file")


@pytest.mark.parametrize(
    "script", ['"$0"; env -u CLSHIM_TRACE "$1"; true', 'CLSHIM_TRACE= exec "$1"']
)
def test_a_child_that_loses_the_variable_is_recorded(trace, workers, leaky, script):
    assert kinds(trace("sh", "-c", script, workers, leaky).report) == ["leak"]


def test_an_inner_trace_is_a_gap_in_the_outer_one(trace, workers, leaky, tmp_path):
    script = '"$0"; "$2" trace --no-report -o inner "$1"'
    outer = trace("sh", "-c", script, workers, leaky, CLSHIM, cwd=tmp_path)
    assert_gap(outer.report, "an inner `clshim trace`")
    assert kinds(report_of(tmp_path / "inner")) == ["leak"]


@pytest.mark.parametrize("lost", ["*.calls", ROSTER_FILE])
def test_a_lost_file_confirms_no_fix(trace, workers, leaky, tmp_path, lost):
    whole = trace("sh", "-c", '"$0"; "$1"', workers, leaky).path
    copy = shutil.copytree(whole, tmp_path / "copy")
    file = max(copy.glob(lost), key=lambda file: file.stat().st_mtime_ns)
    file.unlink()
    assert f"{file.name} is missing" in str(report_of(copy)["findings"])
    compared = clshim("diff", whole, copy, "--error-exitcode", "9", "--format", "json")
    assert compared.returncode == 9
    assert '"fixed": []' in compared.stdout


def test_the_shim_keeps_the_account_without_a_launcher(workers, tmp_path):
    (tmp_path / ROSTER_FILE).write_bytes(bytes(2048))
    run(workers, "plain", env={"LD_PRELOAD": shim_path(), "CLSHIM_TRACE": tmp_path})
    next(tmp_path.glob("*.calls")).unlink()
    assert "only 1 of 2 processes" in str(report_of(tmp_path)["findings"])


def test_a_process_left_running_is_a_gap_until_it_ends(session, tmp_path):
    script = 'exec 3<&0; "$0" </dev/null; (read line <&3) &'
    traced = session("--no-report", "--error-exitcode", "9", inside=["sh", "-c", script])
    assert traced.clshim.wait() == 9
    assert_gap(report_of(traced.path), "calls may yet come")
    early = shutil.copytree(traced.path, tmp_path / "early")
    assert clshim("pack", traced.path, "-o", tmp_path / "early.zst").returncode == 0
    traced.finish()
    wait_for_all(traced.path)
    assert kinds(report_of(traced.path)) == []
    assert kinds(report_of(shutil.copytree(traced.path, tmp_path / "late"))) == []
    assert_gap(report_of(early), "this copy")
    assert_gap(report_of(tmp_path / "early.zst"), "this copy")


def test_pythons_resource_tracker_is_no_gap(trace, workers):
    """It lives until the pipe closes, which this test holds open."""
    read, write = os.pipe()
    code = "from multiprocessing.resource_tracker import main;main(3)"
    script = f'exec 3<&0; "$0"; "$1" -c "{code}" >/dev/null 2>&1 & sleep 0.2'
    traced = trace("sh", "-c", script, workers, sys.executable, stdin=read)
    assert is_held(traced.path / ROSTER_FILE)
    assert kinds(traced.report) == []
    os.close(read)
    os.close(write)


def test_a_survivor_in_a_pid_namespace_is_running_and_unharmed(session):
    if run("unshare", "-Urpf", "true").returncode:
        pytest.skip("this kernel does not let us make a pid namespace")
    script = """exec 3<&0; unshare -Urpf "$0" <&3 &
        until [ -s "$CLSHIM_TRACE/1-0.calls" ]; do sleep 0.01; done"""
    traced = session("--no-report", inside=["sh", "-c", script])
    assert traced.clshim.wait() == 0
    assert_gap(report_of(traced.path), "is still running")
    assert traced.order("churn 20000") == 20000
    traced.finish()
    wait_for_all(traced.path)
    assert kinds(report_of(traced.path)) == []


def test_a_survivor_of_a_raw_fork_is_unharmed(workers, tmp_path):
    command = [CLSHIM, "trace", "--no-report", "-o", tmp_path / "run", workers, "_Fork"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
        assert launcher.wait() == 0
        assert launcher.communicate(b"\n")[0] == b"survived\n"


def test_the_command_line_is_the_one_that_was_given(trace, workers):
    (process,) = trace(workers, "retitle").report["processes"]
    assert process["command"] == [str(workers), "retitle"]


def test_recording_needs_no_free_descriptor(trace, workers):
    traced = trace(workers, "no-descriptors", stdin=subprocess.DEVNULL)
    assert (traced.result.returncode, traced.result.stderr) == (0, "")
    assert traced.report["objects"]["mem"]["released"] == 100000
    assert kinds(traced.report) == []


def test_nor_does_starting_to_record(trace, workers):
    report = trace(workers, "starts-without-descriptors").report
    assert [process["complete"] for process in report["processes"]] == [True, True]
