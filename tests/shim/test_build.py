"""Whichever Python builds the shim, it loads into a program that has no Python."""

import sys

import pytest
from support import ROOT, run

pytestmark = pytest.mark.slow


def build_with(folder, flags):
    command = sys.executable, "setup.py", "build_ext", "-b", folder, "-t", folder
    return run(*command, cwd=ROOT, env={"CFLAGS": f"-g0 {flags}"}, timeout=280)


def test_a_debug_python(tmp_path):
    built = build_with(tmp_path, "-DPy_DEBUG")
    assert built.returncode == 0, built.stderr
    [shim] = tmp_path.glob("clshim/_shim*.so")
    assert "_Py_NegativeRefcount" in run("nm", "-D", shim).stdout
    started = run("true", env={"LD_PRELOAD": shim})
    assert (started.returncode, started.stderr) == (0, "")


def test_a_python_with_symbols_that_we_do_not_know_is_refused(tmp_path):
    built = build_with(tmp_path, "-DPyImport_ImportModule=_Py_Unheard")
    assert built.returncode != 0
    assert "_Py_Unheard" in built.stderr
    assert "would keep C programs from starting" in built.stderr
    assert not list(tmp_path.glob("clshim/_shim*.so"))
