"""Other tools' preloaded libraries keep working, and never hide calls or have them count twice."""

import platform
import shutil
import sys

import pytest
from support import alarms, line_of, run

LIBRARY = "-shared", "-fPIC"
PROGRAM = "shim/resolve/hooked.c"
AHEAD = "sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"'

needs_oclgrind = pytest.mark.skipif(
    platform.freedesktop_os_release().get("VERSION_ID") == "13" and not shutil.which("oclgrind"),
    reason="Debian 13 has no Oclgrind",
)


@pytest.fixture
def hooks(build, tmp_path):
    """A list for LD_PRELOAD, from words such as NEXT+UNCACHED."""

    def preload(side, words):
        paths = []
        for number, word in enumerate(words.split()):
            way, *options = word.split("+")
            flags = "-O2", f"-DFIND=BY_{way}", *(f"-D{option}" for option in options)
            built = build("shim/resolve/hook.c", *LIBRARY, *flags)
            paths.append(str(shutil.copy(built, tmp_path / f"{side}{number}.so")))
        return ":".join(paths)

    return preload


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("NEXT", ""),
        ("NEXT+UNCACHED", ""),
        ("NEXT+TAIL_CALL", ""),
        ("VERSION", ""),
        ("HANDLE", ""),
        ("LIBC", ""),
        ("LIBC+TAIL_CALL", ""),
        ("", "VERSION"),
        ("", "HANDLE+UNCACHED"),
        ("NEXT NEXT+TAIL_CALL NEXT+UNCACHED", "NEXT NEXT+TAIL_CALL HANDLE"),
        ("LIBC NEXT LIBC", "LIBC"),
        ("NEXT HANDLE NEXT", "NEXT"),
    ],
)
def test_each_call_counts_once_on_the_users_line(build, trace, hooks, before, after):
    before, after = hooks("before", before), hooks("after", after)
    untraced = run(build(PROGRAM), env={"LD_PRELOAD": f"{before}:{after}"})
    traced = trace(*AHEAD, before, build(PROGRAM), env={"LD_PRELOAD": after})
    assert (traced.result.returncode, traced.result.stdout) == (0, untraced.stdout)
    assert "clCreateBuffer" in untraced.stdout
    assert traced.report["objects"]["mem"] == {"created": 7, "retained": 0, "released": 6}
    [leak] = alarms(traced.report)
    assert (leak["kind"], leak["site"]["line"]) == ("leak", line_of(PROGRAM))


def assert_taken_by(traced, library):
    assert traced.result.returncode == 0, traced.result.stderr
    [finding] = alarms(traced.report)
    assert finding["kind"] == "incomplete"
    assert f"{library} is preloaded ahead of the shim" in finding["message"]


@needs_oclgrind
def test_oclgrind_under_clshim_never_passes_as_clean(build, trace):
    assert_taken_by(trace("oclgrind", build(PROGRAM)), "liboclgrind-rt.so")


@needs_oclgrind
def test_clshim_under_oclgrind_sees_every_call(build, trace):
    preload = run("oclgrind", "printenv", "LD_PRELOAD").stdout.strip()
    traced = trace(build("cases/sub_buffer_pins_parent.c"), env={"LD_PRELOAD": preload})
    assert traced.report["objects"]["mem"]["created"] == 24


def test_a_loader_ahead_of_the_shim_never_passes_as_clean(build, trace):
    script = '"$0" </dev/null; LD_PRELOAD=libOpenCL.so.1:$LD_PRELOAD "$0" </dev/null'
    traced = trace("sh", "-c", script, build("capture/obeys.c"))
    assert_taken_by(traced, "libOpenCL.so.1")


def test_taken_calls_of_a_plugin_are_noticed_without_an_exit(build, trace):
    taker = build("shim/resolve/fake_loader.c", *LIBRARY, "-DPLATFORMS=7")
    plugin = build("shim/resolve/counts_platforms.c", *LIBRARY, "-DLIBRARY")
    script = f"import ctypes, os; os._exit(ctypes.CDLL('{plugin}').count_platforms() != 7)"
    assert_taken_by(trace(*AHEAD, taker, sys.executable, "-c", script), taker.name)


@needs_oclgrind
def test_a_process_without_opencl_leaves_no_file_under_such_a_library(trace):
    assert trace("oclgrind", "true").report["processes"] == []
