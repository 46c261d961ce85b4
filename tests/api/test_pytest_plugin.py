import shutil
import sys
from xml.etree import ElementTree

import pytest
from support import CLSHIM, PROGRAMS, line_of, run

pytestmark = pytest.mark.slow

PYTEST = [sys.executable, "-m", "pytest", "--strict-markers", "--junitxml=results.xml"]
LAUNCHER = [CLSHIM, "trace", "--no-report"]


def results_in(folder):
    """Each test's outcome and message."""
    results = {}
    for case in ElementTree.parse(folder / "results.xml").iter("testcase"):
        tag, text = next(((each.tag, each.text) for each in case), ("passed", None))
        results[case.get("name")] = {"failure": "failed"}.get(tag, tag), text
    return results


@pytest.fixture(scope="module")
def run_suite(build, tmp_path_factory):
    def run_in_a_copy(*command):
        folder = shutil.copytree(PROGRAMS / "api/suite", tmp_path_factory.mktemp("suite") / "copy")
        binding = build("api/binding.c", "-shared", "-fPIC")
        return run(*command, "cases.py", cwd=folder, env={"BINDING": binding}), results_in(folder)

    return run_in_a_copy


@pytest.mark.parametrize(
    "command",
    [PYTEST, [*PYTEST, "-n2"], [*LAUNCHER, *PYTEST]],
    ids=["alone", "xdist", "launched"],
)
def test_each_test_has_the_outcome_in_its_name(run_suite, command):
    result, results = run_suite(*command, "--clshim")
    outcomes = {name: outcome for name, (outcome, _) in results.items()}
    assert outcomes == {name: name.split("_")[1] for name in results}, result.stdout
    assert len(results) == (PROGRAMS / "api/suite/cases.py").read_text().count("def test_")
    assert result.returncode == pytest.ExitCode.TESTS_FAILED
    assert "clshim: checked the OpenCL calls of" in result.stdout
    assert "Not checked: kernels" in result.stdout

    for name, words in {
        "leak": f"{line_of('api/suite/cases.py')} | kept.append(cl.Buffer(",
        "cap": "held 2,048 bytes",
        "open_mapping": "never unmapped",
        "over_release": "over-release",
        "misspelt_marker": "takes only allow_leaks",
        "bad_cap": "not 'lots'",
    }.items():
        assert words in results[f"test_failed_{name}"][1]
    assert "test_failed_by_itself at cases.py" not in result.stdout
    assert "called by  scratch at cases.py" in result.stdout


def test_without_the_flag_only_the_marker_is_there(tmp_path):
    (tmp_path / "test_it.py").write_text("""
import pathlib, sys, pytest

@pytest.mark.clshim(max_peak_bytes=0)
def test_it():
    loaded = {name for name in sys.modules if name.startswith(("clshim", "numpy"))}
    assert loaded == {"clshim", "clshim.pytest_plugin"}
    assert "_shim" not in pathlib.Path("/proc/self/maps").read_text()
""")
    result = run(*PYTEST, "-Werror", cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    assert "clshim:" not in result.stdout


def test_a_suite_without_calls_is_told_so(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(): pass")
    result = run(*PYTEST, "--clshim", "-Werror", cwd=tmp_path)
    assert result.returncode == 0
    assert "clshim: saw no OpenCL call in 1 test, so nothing was checked" in result.stdout


@pytest.mark.parametrize("launched", [False, True])
def test_ctypes_passes_only_under_the_launcher(tmp_path, launched):
    (tmp_path / "test_it.py").write_text("""
import ctypes, pytest

@pytest.mark.parametrize("attempt", range(2))
def test_it(attempt):
    ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
""")
    result = run(*LAUNCHER * launched, *PYTEST, "--clshim", cwd=tmp_path)
    assert ("2 passed" if launched else "2 failed") in result.stdout
    assert ("under the launcher" in result.stdout) != launched
