"""Stacks carry the frames that the traced interpreter itself reports."""

import json
import os
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import PROGRAMS, clshim, line_of

HOST = PROGRAMS / "shim/unwind/python_host.py"


def interpreters(pattern):
    """Those that pyenv has, which scripts/test does not install."""
    versions = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser() / "versions"
    return [str(path) for path in sorted(versions.glob(f"{pattern}/bin/python"))]


# Debian's has libpython linked in, and no clshim.
@pytest.fixture(
    params=[sys.executable, "/usr/bin/python3", "conda", "newest", *interpreters("3.1[2-5].*")]
)
def python(request):
    if request.param == "conda":
        return request.getfixturevalue("conda_prefix") / "bin" / "python"
    return request.getfixturevalue("newest_python") if request.param == "newest" else request.param


def leaking_stacks(traced):
    """How many events leaked from each stack, by the report's Python frames."""
    counts = Counter()
    for finding in traced.report["findings"]:
        if (finding["kind"], finding["object"]) == ("leak", "event"):
            for stack in finding["stacks"]:
                frames = [(one["function"], one["file"], one["line"]) for one in stack["frames"]]
                python = tuple(one for one in frames if (one[1] or "").endswith(".py"))
                counts[python] += stack["count"]
    return counts


def stacks_seen_by_python(traced):
    assert traced.result.returncode == 0, traced.result.stderr
    return Counter(tuple(map(tuple, stack)) for stack in json.loads(traced.result.stdout))


@pytest.mark.parametrize("scenario", ["kinds_of_call", "threads", "reused_code", "foreign_names"])
def test_frames_are_those_of_a_traceback(trace, python, scenario):
    traced = trace(python, HOST, scenario)
    assert leaking_stacks(traced) == stacks_seen_by_python(traced) != Counter()


def test_a_deep_stack_keeps_its_innermost_frames(trace):
    traced = trace(sys.executable, HOST, "deep")
    [kept], [whole] = leaking_stacks(traced), stacks_seen_by_python(traced)
    assert 100 < len(kept) <= 128
    assert kept == whole[: len(kept)]


def test_daemon_threads_may_call_while_the_interpreter_ends(trace, python):
    for _ in range(3):
        result = trace(python, HOST, "shutdown").result
        assert result.returncode == 0, result.stderr


def test_a_destructor_at_shutdown_has_its_line(trace, python):
    frame = ("__del__", str(HOST), line_of(HOST, "LAST"))
    assert leaking_stacks(trace(python, HOST, "last_destructor")) == {(frame,): 1}


def test_the_site_under_pyopencl_is_the_users_line(trace):
    source = "cases/event_history_grows.py"
    calls = clshim("calls", trace(sys.executable, PROGRAMS / source).path).stdout.splitlines()
    fills = [call for call in calls if "clEnqueueFillBuffer" in call]
    assert len(fills) == 2000
    assert all(f"paint at event_history_grows.py:{line_of(source)}" in call for call in fills)


def test_an_unknown_interpreter_gets_native_stacks_and_is_named(trace, build):
    report = trace(build("shim/unwind/old_python.c", "-rdynamic")).report
    [leak] = [finding for finding in report["findings"] if finding["kind"] == "leak"]
    assert "main" in [frame["function"] for frame in leak["stacks"][0]["frames"]]
    assert "2.7.18" in json.dumps(report)
