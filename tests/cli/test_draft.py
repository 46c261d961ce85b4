"""An output that is stopped leaves the folder as it was."""

import signal
import sys

import pytest
from support import run

WRITER = """
import os, signal, sys
from pathlib import Path
from clshim.cli.output import open_output

if sys.argv[2] == "named":
    os.O_TMPFILE = 0  # opening then fails, as on NFS
with open_output(Path("out")) as file:
    file.write(b"new")
    file.flush()
    os.kill(os.getpid(), int(sys.argv[1]))
"""


@pytest.mark.parametrize(
    ("number", "draft", "content"),
    [
        (signal.SIGTERM, "unnamed", "old"),
        (signal.SIGKILL, "unnamed", "old"),
        (signal.SIGTERM, "named", "old"),
        (0, "unnamed", "new"),
        (0, "named", "new"),
    ],
)
def test_only_the_target_is_left(tmp_path, number, draft, content):
    (tmp_path / "out").write_text("old")
    result = run(sys.executable, "-c", WRITER, str(int(number)), draft, cwd=tmp_path)
    assert result.returncode == -number, result.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", content)]
