import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import PROGRAMS, run

from clshim.trace.symbols.frames import Module


@dataclass
class Caller:
    """A build of return_address.c, and the address that it printed."""

    source: Path
    binary: Path
    module: Module
    offset: int


@pytest.fixture
def build_caller(tmp_path):
    def build(*flags, compiler="gcc", folder="build"):
        home = tmp_path / folder
        home.mkdir(exist_ok=True)
        source, binary = home / "app.c", home / "app"
        if not source.exists():
            shutil.copy(PROGRAMS / "trace/return_address.c", source)
        run(
            compiler,
            "-O1",
            "-Wl,--build-id",
            *flags,
            "app.c",
            "-oapp",
            "-ldl",
            cwd=home,
            check=True,
        )
        call_main = [sys.executable, "-c", "import ctypes; ctypes.CDLL('./app').main(1, None)"]
        command = call_main if "-shared" in flags else [binary]
        offset = int(run(*command, cwd=home, stdin=subprocess.DEVNULL).stdout)
        build_id = "".join(re.findall(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout))
        return Caller(source, binary, Module(str(binary), build_id, False), offset)

    return build
