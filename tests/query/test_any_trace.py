"""What holds for every command that explores a trace."""

import csv
import io
import json
import os
import shutil

import pytest
from support import clshim

from clshim.trace.format.layout import lib

COMMANDS = {
    "calls": ["calls"],
    "summary": ["calls", "--summary"],
    "history": ["history", "p1:context#1"],
    "perfetto": ["export", "--format", "perfetto"],
    "csv": ["export", "--format", "csv"],
    "folded": ["export", "--format", "folded"],
    "watch": ["watch"],
}


@pytest.fixture(params=COMMANDS)
def explore(request):
    def run_command(trace):
        name, *rest = COMMANDS[request.param]
        result = clshim(name, trace, *rest)
        if request.param == "perfetto":
            assert json.loads(result.stdout)["traceEvents"]
        if request.param == "csv":
            assert len({len(row) for row in csv.reader(io.StringIO(result.stdout))}) == 1
        return result

    return run_command


@pytest.fixture(scope="module")
def empty(trace):
    return trace("true").path


@pytest.fixture(scope="module")
def cut(tour, tmp_path_factory):
    copy = shutil.copytree(tour, tmp_path_factory.mktemp("cut") / "run")
    (calls,) = copy.glob("*.calls")
    os.truncate(calls, calls.stat().st_size - lib.TOKEN_ROOM + 200)
    return copy


@pytest.fixture(scope="module")
def pack(two_processes, tmp_path_factory):
    path = tmp_path_factory.mktemp("pack") / "run.pack"
    assert clshim("pack", two_processes, "-o", path).returncode == 0
    return path


def test_an_empty_trace(explore, empty):
    result = explore(empty)
    said = {0: "no OpenCL call was seen", 2: "no object 'p1:context#1': the trace has none"}
    assert said[result.returncode] in result.stderr


def test_a_cut_trace_is_shown_with_a_warning(explore, cut):
    result = explore(cut)
    assert result.returncode == 0 and result.stdout
    assert "the trace is incomplete" in result.stderr


def test_a_pack_gives_the_same_as_its_folder(explore, two_processes, pack):
    result = explore(pack)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == explore(two_processes).stdout != ""


def test_names_stay_text(explore, hostile):
    result = explore(hostile)
    assert result.returncode == 0 and result.stdout.replace("\n", "").isprintable()
    assert "FUNCTION" in result.stdout or r"[b]\x1b[2J\n" in result.stdout.replace("\\\\", "\\")


@pytest.mark.parametrize("name", ["calls", "history", "export", "watch"])
def test_help_has_an_example(name):
    assert f"\n  clshim {name} " in clshim(name, "--help").stdout
