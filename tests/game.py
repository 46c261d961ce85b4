"""Edited copies of programs/report/game.c, each built and traced once in a folder of its own."""

import functools
import tempfile
from pathlib import Path

from support import PROGRAMS, clshim, run

SOURCE = "report/game.c"
NO_BUFFERS = ("    load_textures();\n    load_meshes();\n", "")
NO_EVENT = ("    env_close", "    clReleaseEvent(ready);\n    env_close")
CLEAN = (NO_BUFFERS, NO_EVENT)

_scratch = tempfile.TemporaryDirectory(prefix="clshim-game-")


def adding(code):
    """The edit that puts code near the end of main."""
    return "// more", f"{code}\n    // more"


TERMINATED = adding("int raise(int); raise(15);")


@functools.cache
def traced(*edits, file="src/game.c", flags=("-g",), trace_flags=()):
    """The trace of a copy with each (old, new) edit. Its parent folder holds `file` and `game`."""
    text = (PROGRAMS / SOURCE).read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    folder = Path(tempfile.mkdtemp(dir=_scratch.name))
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text(text, errors="surrogateescape")
    usual = ["-w", "-DCL_TARGET_OPENCL_VERSION=300", f"-I{PROGRAMS / 'cases'}", "-o", "game"]
    built = run("gcc", *usual, *flags, file, "-lOpenCL", cwd=folder)
    assert built.returncode == 0, built.stderr
    clshim("trace", "--no-report", "-o", "run", *trace_flags, "./game", cwd=folder)
    return folder / "run"


def with_odd_names():
    """Its file's name and its source line hold markup, controls and a byte that is not UTF-8."""
    return traced(("// SITE", "// \x1b[31m]]> {0} \udcff"), file="src/a b<&>\x1b#\udcff.c")


def cut_short():
    busy = adding("for (int i = 0; i < 400000; i++) clFlush(env.queue);")
    return traced(*CLEAN, busy, trace_flags=("--max-size", "1M"))


def without_calls():
    return traced(("    env = env_open();", "    return 0;"))
