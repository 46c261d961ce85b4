import sys

import pexpect
from support import run

WORK = """
from clshim.cli import loading
loading.BAR_DELAY_SECONDS = {patience}
with loading.progress_bar("Working") as progress:
    progress(1, 2)
"""


def on_terminal(patience):
    command = ["TERM=xterm", sys.executable, "-c", WORK.format(patience=patience)]
    return pexpect.spawn("env", command, encoding="utf-8").read()


def test_the_bar_shows_only_on_a_terminal_and_only_for_long_work():
    assert "50%" in on_terminal(patience=0)
    assert on_terminal(patience=60) == ""
    piped = run(sys.executable, "-c", WORK.format(patience=0))
    assert (piped.returncode, piped.stdout, piped.stderr) == (0, "", "")
