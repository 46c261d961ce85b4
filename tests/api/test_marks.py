import sys

import pytest
from support import PROGRAMS, run

import clshim
from clshim.model.model import Model

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wconversion"]


def marks_in(path):
    return [mark.text for each in Model(path).replay().processes for mark in each.notes.marks]


def test_an_untraced_mark_loads_nothing():
    program = """
import sys
before = set(sys.modules)
import clshim
assert set(sys.modules) - before == {"clshim"}
clshim.mark("epoch 3")
assert set(sys.modules) - before == {"clshim", "clshim.api", "clshim.api.marks"}
assert "_shim" not in open("/proc/self/maps").read()
"""
    result = run(sys.executable, "-c", program)
    assert result.returncode == 0, result.stderr


def test_marks_reach_the_launchers_trace(trace):
    program = (
        r"import clshim; clshim.mark('época 3'); clshim.mark('\ud800'); clshim.mark('x' * 999)"
    )
    assert marks_in(trace(sys.executable, "-c", program).path) == ["época 3", r"\ud800", "x" * 256]


@pytest.mark.parametrize("linking", ["-fPIE -pie", "-fno-pie -no-pie -O2"])
@pytest.mark.parametrize(
    "compiler", ["gcc -std=c89", "g++ -xc++ -Wold-style-cast", "clang", "clang++ -xc++ -O2"]
)
def test_the_header_needs_no_linking(trace, tmp_path, compiler, linking):
    program = tmp_path / "marks"
    flags = [*linking.split(), *STRICT, "-I", clshim.get_include()]
    built = run(*compiler.split(), *flags, PROGRAMS / "api/marks.c", "-o", program)
    assert built.returncode == 0, built.stderr
    traced = trace(program)
    assert run(program).stdout == traced.result.stdout == "unharmed\n"
    assert marks_in(traced.path) == ["first", "second"]


def test_the_header_is_harmless_in_a_static_program(tmp_path):
    flags = ["-static", "-Wl,--fatal-warnings", "-I", clshim.get_include()]
    built = run("gcc", *flags, PROGRAMS / "api/marks.c", "-o", tmp_path / "marks")
    assert built.returncode == 0, built.stderr
    assert run(tmp_path / "marks", env={"CLSHIM_TRACE": tmp_path}).stdout == "unharmed\n"
