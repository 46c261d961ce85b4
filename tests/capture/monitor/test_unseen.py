"""A program that the shim cannot see runs as usual, and is never called clean."""

import os
import platform
import shutil

import pytest
from support import PROGRAMS, alarms, clshim, run

from clshim.capture.launch.executable import find_obstacle

GATE = ["--error-exitcode", "9"]
ON_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs gcc -m32")


def assert_no_calls(trace, reason):
    assert trace.result.returncode == 9
    (finding,) = alarms(trace.report)
    assert finding["kind"] == "no-calls"
    assert reason in str(finding)


@pytest.mark.parametrize(
    ("flag", "reason"),
    [("-static", "greets is statically linked"), pytest.param("-m32", "32-bit", marks=ON_X86)],
)
def test_a_program_that_cannot_load_the_shim(trace, tmp_path, flag, reason):
    program = tmp_path / "greets"
    assert run("gcc", flag, PROGRAMS / "capture/greets.c", "-o", program).returncode == 0
    traced = trace(program, flags=GATE)
    assert traced.result.stdout == "hello\n"
    assert "ld.so" not in traced.result.stderr
    assert_no_calls(traced, reason)


def test_a_setuid_program(tmp_path, monkeypatch):
    program = shutil.copy(shutil.which("true"), tmp_path)
    (tmp_path / "true").chmod(0o4755)
    assert find_obstacle(program, "true") is None
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    assert "setuid" in find_obstacle(program, "true").reason


def test_a_program_that_uses_no_opencl(trace):
    assert_no_calls(trace("true", flags=["--no-report", *GATE]), "OpenCL")


def test_a_cleared_environment(trace, build):
    command = ["sh", "-c", 'sleep 0.5 | env -i "$0"', build("capture/obeys.c")]
    assert_no_calls(trace(*command, flags=GATE), "obeys was started with a cleared environment")


def test_one_unseen_process_among_seen_ones_fails_the_gate(trace, build):
    script = '"$0" </dev/null; sleep 0.5 | env -u LD_PRELOAD "$0"'
    traced = trace("sh", "-c", script, build("capture/obeys.c"))
    gated = clshim("report", traced.path, *GATE)
    assert gated.returncode == 9
    assert "obeys" in gated.stdout
