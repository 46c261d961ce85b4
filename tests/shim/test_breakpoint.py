import signal

import pytest
from support import clshim, line_of

SOURCE = "report/stages.c"


@pytest.fixture(scope="module")
def under_gdb(build, trace):
    def run_under_gdb(name, *stages, commands=()):
        steps = [word for step in ("run", *commands, "continue") for word in ("-ex", step)]
        gdb = ["gdb", "-nx", "-batch", "-iex", "set auto-solib-add off"]  # the driver's are slow
        flags = ["--no-report", "--break", name]
        return trace(*gdb, *steps, "--args", build(SOURCE, "-O0"), *stages, flags=flags)

    return run_under_gdb


def test_gdb_shows_the_variables_where_the_object_is_created(under_gdb):
    commands = ["sharedlibrary _shim", "frame function small", "print round"]
    traced = under_gdb("mem#12", "failing", "tidy", "small20", commands=commands)
    assert traced.result.stdout.count("received signal SIGTRAP") == 1
    assert f"stages.c:{line_of(SOURCE, 'SMALL')}" in traced.result.stdout
    assert "$1 = 10" in traced.result.stdout  # the tidy one came first, and the failure made none
    assert "exited normally" in traced.result.stdout
    assert [each["count"] for each in traced.report["findings"] if each["kind"] == "leak"] == [20]


@pytest.mark.parametrize(
    ("name", "marker"), [("kernel#2", "KERNELS"), ("KERNEL#3", "KERNELS"), ("event#3", "LAUNCH")]
)
def test_it_stops_at_the_call_that_history_names(build, trace, name, marker):
    program, line = build(SOURCE, "-O0"), line_of(SOURCE, marker)
    stopped = trace(program, "blur", flags=["--no-report", "--break", name])
    assert stopped.result.returncode == 128 + signal.SIGTRAP
    crash = next(each for each in stopped.report["findings"] if each["kind"] == "crash")
    assert crash["site"]["line"] == line
    beyond = trace(program, "blur", flags=["--no-report", "--break", f"{name[:-1]}4"])
    assert beyond.result.returncode == 0
    assert f"stages.c:{line}" in clshim("history", beyond.path, name).stdout


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("mem", "such as mem#12"), ("buffer#1", "such as"), ("mem#0", "such"), ("p2:mem#1", "each")],
)
def test_a_bad_name_is_refused(name, complaint):
    refused = clshim("trace", "--break", name, "true")
    assert refused.returncode == 125
    assert complaint in refused.stderr
