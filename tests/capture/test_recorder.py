"""Recording with a shell script on one machine, and reporting on another."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from support import PROGRAMS, alarms, clshim, kinds, line_of, report_of, run

pytestmark = pytest.mark.slow
SHELLS = ["dash", "bash"]


def make_recorder(folder, *options):
    made = clshim("recorder", "-o", folder, *options, timeout=600)
    assert made.returncode == 0, made.stderr
    return folder / "clshim-record"


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """In a folder whose path has spaces, to which it was moved."""
    made = make_recorder(tmp_path_factory.mktemp("made") / "recorder").parent
    return made.rename(made.with_name("a recorder")) / "clshim-record"


@pytest.mark.parametrize("shell", SHELLS)
def test_a_clean_run_says_what_was_not_measured(record, build, tmp_path, shell):
    trace = tmp_path / "a trace"
    result = run(shell, record, "-o", trace, build("capture/obeys.c"), input="churn 5000\n")
    assert (result.returncode, result.stdout.split()[1], result.stderr) == (0, "5000", "")
    report = report_of(trace)
    assert alarms(report) == [] and "host memory" in report["not_checked"]
    assert clshim("report", "--error-exitcode", "1", cwd=tmp_path).returncode == 0
    assert clshim("pack", trace, "-o", tmp_path / "pack").returncode == 0
    assert alarms(report_of(tmp_path / "pack")) == []


def test_a_leak_has_its_line(record, build, tmp_path):
    source = "cases/event_overwritten_in_loop.c"
    assert run(record, "-o", tmp_path / "run", "--", build(source)).returncode == 0
    (leak,) = alarms(report_of(tmp_path / "run"))
    assert (leak["kind"], leak["site"]["line"]) == ("leak", line_of(source))


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGTERM, os.kill), (signal.SIGINT, os.killpg)]
)
def test_a_signal_reaches_the_program(record, build, tmp_path, shell, number, send):
    command = [shell, record, "-o", tmp_path / "run", build("capture/obeys.c")]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(
        command, process_group=0, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL), **pipes
    ) as recording:
        recording.stdout.readline()
        send(recording.pid, number)
        assert recording.wait(timeout=30) == 128 + number
    assert kinds(report_of(tmp_path / "run")) == ["unjudged"]


def test_a_crash_is_told_from_an_exit_status_like_its_own(record, build, tmp_path):
    source = tmp_path / "ends.c"
    source.write_text(
        '#include "setup.h"\nint main(int n, char **v) '
        "{ struct env e = env_open(); env_close(&e); if (n > 1) abort(); return 134; }"
    )
    for name, words, found in ("exits", [], []), ("aborts", ["now"], ["crash"]):
        assert run(record, "-o", tmp_path / name, build(source), *words).returncode == 134
        assert kinds(report_of(tmp_path / name)) == found


def test_ranks_share_a_trace_and_a_missing_one_is_noticed(record, build, tmp_path):
    for rank, found in (1, ["incomplete"]), (0, []):
        env = {"PMI_RANK": rank, "PMI_SIZE": 2}
        run(record, "-o", tmp_path / "run", build("capture/obeys.c"), input="", env=env)
        assert kinds(report_of(tmp_path / "run")) == found


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["true"], 125, "usage"),
        (["-o", ".", "true"], 125, "already exists"),
        (["-o", "run", "./missing"], 127, "no such file"),
    ],
)
def test_bad_arguments(record, tmp_path, words, status, cause):
    result = run(record, *words, cwd=tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (status, [])
    assert cause in result.stderr


@pytest.mark.parametrize(("compiler", "cause"), [("no-such-cc", "no compiler"), ("false", "build")])
def test_a_compiler_that_does_not_work(tmp_path, compiler, cause):
    result = clshim("recorder", "-o", tmp_path / "recorder", "--cc", compiler)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in result.stderr


@pytest.mark.timeout(900)
def test_an_arm_board(tmp_path):
    compiler, board = "aarch64-linux-gnu-gcc", tmp_path / "board"
    board.mkdir()
    record = make_recorder(tmp_path / "recorder", "--cc", compiler)
    loader = ["-shared", "-fPIC", PROGRAMS / "capture/arm_loader.c", "-o", board / "libOpenCL.so"]
    host = ["-g", PROGRAMS / "capture/arm_host.c", f"-L{board}", "-lOpenCL", "-o", board / "host"]
    assert [run(compiler, *words).returncode for words in (loader, host)] == [0, 0]
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={board}"]
    for leaks in "0", "7":
        assert run(record, "-o", tmp_path / leaks, *qemu, board / "host", leaks).returncode == 0
    assert report_of(tmp_path / "0")["findings"] == []

    by_path, by_id = tmp_path / "root" / board.relative_to("/"), tmp_path / "copies"
    shutil.copytree(board, by_path)
    board.rename(by_id)
    (by_id / "host").rename(by_id / "renamed")
    assert alarms(report_of(tmp_path / "7"))[0]["site"]["line"] is None
    for sysroot in tmp_path / "root", by_id:
        reported = clshim("report", tmp_path / "7", "--format", "json", "--sysroot", sysroot)
        (leak,) = alarms(json.loads(reported.stdout))
        assert (leak["count"], leak["site"]["line"]) == (7, line_of("capture/arm_host.c"))
