"""Runs a command of clshim in a fresh process that has its imports done already.

The tests read a thousand small traces, and importing takes several times as long as reading one.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

import clshim
from clshim.cli.main import main

PACKAGE = Path(clshim.__file__).parent
DIAGNOSIS = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
    for file in sorted(PACKAGE.glob("diagnose/**/[!_]*.py"))
]
SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(  # each child imports the main module again, and that is pytest
    ["pytest", "numpy.ma", "clshim.cli.report", "clshim.report.json_report", *DIAGNOSIS]
)


def _run(words, variables, outputs):
    os.environ.clear()
    os.environ.update(variables)
    for stream, path in zip((sys.stdout, sys.stderr), outputs, strict=True):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream.fileno())
    sys.exit(main(words))


def forked_clshim(*arguments, timeout=120):
    words = [os.fspath(word) for word in arguments]
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = SERVER.Process(target=_run, args=(words, dict(os.environ), outputs))
        process.start()
        try:
            process.join(timeout)
            assert not process.is_alive(), f"clshim {words} took over {timeout} s"
        finally:
            process.kill()
        texts = [path.read_text(errors="replace") for path in outputs]
        return CompletedProcess(words, process.exitcode, *texts)
