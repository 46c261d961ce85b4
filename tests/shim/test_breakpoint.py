import pytest
from support import clshim, line_of

SOURCE = "report/stages.c"


@pytest.fixture(scope="module")
def under_gdb(build, trace):
    def run_under_gdb(name, *stages, commands=()):
        steps = [
            word
            for step in ("run", "sharedlibrary _shim", *commands, "continue")
            for word in ("-ex", step)
        ]
        gdb = ["gdb", "-nx", "-batch", "-iex", "set auto-solib-add off"]  # the driver's are slow
        flags = ["--no-report", "--break", name]
        return trace(*gdb, *steps, "--args", build(SOURCE, "-O0"), *stages, flags=flags)

    return run_under_gdb


def test_gdb_shows_the_variables_where_the_object_is_created(under_gdb):
    commands = ["frame function small", "print round"]
    traced = under_gdb("mem#12", "failing", "tidy", "small20", commands=commands)
    assert traced.result.stdout.count("received signal SIGTRAP") == 1
    assert f"stages.c:{line_of(SOURCE, 'SMALL')}" in traced.result.stdout
    assert "$1 = 10" in traced.result.stdout  # the tidy one came first, and the failure made none
    assert "exited normally" in traced.result.stdout
    assert [each["count"] for each in traced.report["findings"] if each["kind"] == "leak"] == [20]


@pytest.mark.parametrize(("name", "marker"), [("KERNEL#3", "KERNELS"), ("event#3", "LAUNCH")])
def test_it_stops_once_at_the_call_that_history_names(under_gdb, name, marker):
    place = f"stages.c:{line_of(SOURCE, marker)}"
    traced = under_gdb(name, "blur", commands=["frame function launch"])
    assert traced.result.stdout.count("received signal SIGTRAP") == 1
    assert place in traced.result.stdout
    assert place in clshim("history", traced.path, name).stdout


def test_each_forked_process_counts_its_own(build, trace):
    traced = trace(build(SOURCE, "-O0"), "workers", flags=["--no-report", "--break", "mem#1"])
    assert [each["exit_code"] for each in traced.report["processes"] if each["calls"]] == [None] * 6


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("mem", "such as mem#12"), ("buffer#1", "such as"), ("mem#0", "such"), ("p2:mem#1", "each")],
)
def test_a_bad_name_is_refused(name, complaint):
    refused = clshim("trace", "--break", name, "true")
    assert refused.returncode == 125
    assert complaint in refused.stderr
