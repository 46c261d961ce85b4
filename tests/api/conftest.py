import sys
from textwrap import dedent

import pytest
from support import CLSHIM, run

PRELUDE = """\
import ctypes, gc, os, sys, threading
import clshim, pytest
kept = []
def buffer(size=1024):
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, size)
def summary(run):
    return [(each.kind, each.object, each.count) for each in run.findings]
"""
PYOPENCL = "import pyopencl as cl\ncontext = cl.create_some_context(interactive=False)\n"


@pytest.fixture
def script(tmp_path):
    """script(body) runs assertions in a fresh interpreter, since the shim stays once loaded."""

    def run_script(body, *, pyopencl=True, launched=False, env=None):
        path = tmp_path / "script.py"
        path.write_text(PRELUDE + PYOPENCL * pyopencl + dedent(body))
        launcher = [CLSHIM, "trace", "--no-report", "-o", tmp_path / "trace"] * launched
        result = run(*launcher, sys.executable, path, env=env, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result

    return run_script
