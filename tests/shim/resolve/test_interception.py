"""Calls are intercepted however a program finds OpenCL, and no other look-up changes."""

import shutil
import sys
from pathlib import Path

import pytest
from support import PROGRAMS, alarms, line_of, run

LIBRARY = "-shared", "-fPIC"


def system_loader():
    return Path(run("gcc", "-print-file-name=libOpenCL.so.1").stdout.strip()).resolve()


def only_leak(traced):
    assert traced.result.returncode == 0, traced.result.stderr
    [leak] = alarms(traced.report)
    assert leak["kind"] == "leak"
    return leak


@pytest.mark.parametrize("way", ["name", "path", "renamed", "global"])
def test_a_loader_that_is_opened_closed_and_opened_again(build, trace, tmp_path, way):
    loader = {
        "path": system_loader(),
        "renamed": shutil.copy(system_loader(), tmp_path / "libcompute.so"),
    }.get(way, "libOpenCL.so.1")
    traced = trace(build("shim/resolve/loads.c"), loader, "3", *["global"] * (way == "global"))
    leak = only_leak(traced)
    assert (leak["count"], leak["site"]["line"]) == (3, line_of("shim/resolve/loads.c"))
    assert traced.report["processes"][0]["calls"] == 9  # none of the loader's own


def test_ctypes(trace):
    source = "shim/resolve/binds_with_ctypes.py"
    assert only_leak(trace(sys.executable, PROGRAMS / source))["site"]["line"] == line_of(source)


def test_other_look_ups_answer_as_untraced(build, trace):
    command = build("shim/resolve/looks_up.c"), build("shim/resolve/looks_up.c", *LIBRARY)
    untraced = run(*command).stdout
    assert "default clGetPlatformIDs: nowhere, with an error" in untraced
    assert trace(*command).result.stdout == untraced


@pytest.mark.parametrize("scopes", [("", ""), ("+", ""), ("", "+")])
def test_each_caller_keeps_its_own_loader(build, trace, scopes):
    loaders = [build("shim/resolve/fake_loader.c", *LIBRARY, f"-DPLATFORMS={n}") for n in (7, 8)]
    libraries = [
        build("shim/resolve/counts_platforms.c", *LIBRARY, "-DLIBRARY", one) for one in loaders
    ]
    names = [f"{scope}{library}" for scope, library in zip(scopes, libraries, strict=True)]
    command = build("shim/resolve/counts_platforms.c"), *names
    traced = trace(*command)
    assert traced.result.stdout == run(*command).stdout
    assert traced.report["processes"][0]["calls"] == 4


def test_more_look_ups_than_there_are_wrappers_work_but_never_pass_as_clean(build, trace, tmp_path):
    loader = build("shim/resolve/fake_loader.c", *LIBRARY, "-DPLATFORMS=7")
    copies = [shutil.copy(loader, tmp_path / f"loader{number}.so") for number in range(520)]
    script = """
import ctypes, sys
count = ctypes.c_uint()
for path in sys.argv[1:]:
    ctypes.CDLL(path).clGetPlatformIDs(0, None, ctypes.byref(count))
    print(count.value, end="")
"""
    traced = trace(sys.executable, "-c", script, *copies)
    assert traced.result.stdout == "7" * 520
    [finding] = alarms(traced.report)
    assert finding["kind"] == "incomplete"
    assert "clGetPlatformIDs" in finding["message"]


@pytest.mark.parametrize("ending", ["", "_ctypes.dlclose(plugin._handle)"])
@pytest.mark.parametrize("is_preloaded", [False, True])
def test_a_deep_bound_library_never_passes_as_clean(build, trace, ending, is_preloaded):
    library = build("shim/resolve/counts_platforms.c", *LIBRARY, "-DLIBRARY")
    script = f"""
import ctypes, _ctypes, os
ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
plugin = ctypes.CDLL("{library}", os.RTLD_DEEPBIND)
assert plugin.count_platforms()
{ending}
"""
    env = {"LD_PRELOAD": library} if is_preloaded else {}
    traced = trace(sys.executable, "-c", script, env=env)
    assert traced.result.returncode == 0, traced.result.stderr
    found = [(each["kind"], library.name in each["message"]) for each in alarms(traced.report)]
    assert found == ([] if is_preloaded else [("incomplete", True)])
    assert traced.report["processes"][0]["calls"] == 1 + is_preloaded


def test_a_users_interposer_still_runs_and_each_call_counts_once(build, trace):
    env = {"LD_PRELOAD": build("shim/resolve/interposer.c", *LIBRARY)}
    traced = trace(build("cases/sub_buffer_pins_parent.c"), env=env)
    assert traced.result.stdout.count("interposed") == 12
    assert traced.report["objects"]["mem"]["created"] == 24


def test_a_drivers_own_calls_do_not_count(build, trace):
    env = {"OPENCL_LAYERS": build("diagnose/strict_driver.c", *LIBRARY)}
    report = trace(build("diagnose/faults.c"), "first_use", "correct", env=env).report
    assert report["objects"]["queue"] == {"created": 1, "retained": 0, "released": 1}


@pytest.mark.parametrize("name", ["usm", "command_buffer"])
def test_extension_pointers(build, trace, newer_pocl, conda_prefix, tmp_path, name):
    (tmp_path / "CL").symlink_to(conda_prefix / "include" / "CL")
    program = build("shim/resolve/extensions.c", f"-I{tmp_path}")
    leak = only_leak(trace(program, name, env=newer_pocl))
    assert (leak["object"], leak["site"]["line"]) == (
        name,
        line_of("shim/resolve/extensions.c", name),
    )
    assert leak["bytes"] == {"usm": 1 << 20, "command_buffer": 2 << 20}[name]
    assert alarms(trace(program, name, "correct", env=newer_pocl).report) == []
