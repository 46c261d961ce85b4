import functools
import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

import pytest
from hypothesis import settings
from support import PROGRAMS, clshim, report_of, run

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass
class Traced:
    path: Path
    result: CompletedProcess

    @functools.cached_property
    def report(self):
        return report_of(self.path)


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """build("cases/x.c", *flags) compiles a file under tests/programs, once."""

    @functools.cache
    def compile_program(source, *flags):
        binary = tmp_path_factory.mktemp("build") / Path(source).stem
        compiler = "g++" if str(source).endswith(".cpp") else "gcc"
        usual = ["-g", "-O1", "-DCL_TARGET_OPENCL_VERSION=300", f"-I{PROGRAMS / 'cases'}"]
        inputs = ["-Wl,--as-needed", PROGRAMS / source, *flags, "-lOpenCL", "-lpthread", "-ldl"]
        built = run(compiler, *usual, *inputs, "-o", binary)
        assert built.returncode == 0, built.stderr
        return binary

    return compile_program


@pytest.fixture(scope="session")
def faulty_driver(build):
    """The variable that puts cases/faulty_driver.c under a program."""
    return {"OPENCL_LAYERS": build("cases/faulty_driver.c", "-shared", "-fPIC")}


@pytest.fixture(scope="session")
def trace(tmp_path_factory):
    """trace(program, *arguments, flags=["--no-report"], env={}) runs `clshim trace`."""
    folder = tmp_path_factory.mktemp("traces")
    numbers = itertools.count()

    def trace_program(*command, flags=("--no-report",), **options):
        path = folder / f"{next(numbers)}.clshim"
        return Traced(path, clshim("trace", "-o", path, *flags, "--", *command, **options))

    return trace_program


@pytest.fixture(scope="session")
def conda_prefix():
    """The folder where scripts/test has put conda-forge's PoCL 7 and a newer Python."""
    prefix = os.environ.get("CLSHIM_TEST_CONDA")
    if not prefix:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("CLSHIM_TEST_CONDA is not set")
    return Path(prefix)


@pytest.fixture(scope="session")
def newer_pocl(conda_prefix):
    """The variable that gives a program PoCL 7, which has USM and command buffers."""
    return {"OCL_ICD_VENDORS": conda_prefix / "etc" / "OpenCL" / "vendors"}
