"""A program whose glibc is too old for the shim runs untraced, and the report says why."""

import re
from pathlib import Path

import pytest
from support import PROGRAMS, alarms, clshim, report_of, run

from clshim.capture.launch.environment import shim_path
from clshim.capture.launch.older_glibc import find_older_glibc


def versions(file):
    return set(re.findall(rb"GLIBC_2\.\d\d\0", file.read_bytes()))


def compiled(program, *flags):
    assert run("gcc", PROGRAMS / "capture/greets.c", *flags, "-o", program).returncode == 0
    return program


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """A copy of glibc that lacks one of the shim's symbol versions, with programs that use it."""
    folder = tmp_path_factory.mktemp("bundle")
    plain = compiled(folder / "plain")
    loaded = run("ldd", plain).stdout
    libc, linker = (Path(re.search(rf"/\S*/{name}\S*", loaded)[0]) for name in ("libc.so", "ld-"))
    lacking = max(versions(shim_path()) - versions(plain) - versions(linker))
    (folder / libc.name).write_bytes(libc.read_bytes().replace(lacking, b"GLIBC_2.00\0"))
    (own_linker := folder / linker.name).write_bytes(linker.read_bytes())
    own_linker.chmod(0o755)
    compiled(folder / "by_rpath", "-Wl,-rpath,$ORIGIN")
    compiled(folder / "old", "-Wl,-rpath,$ORIGIN", f"-Wl,--dynamic-linker={own_linker}")
    (folder / "start").write_text('#!/bin/sh\nexec "$(dirname "$0")/old" "$@"\n')
    (folder / "script").write_text(f"#!{folder}/old\n")
    (folder / "unrelated").write_text("#!/bin/sh\n# ./old is not run\n./plain\n")
    for name in ("start", "script", "unrelated"):
        (folder / name).chmod(0o755)
    return folder


def test_it_runs_and_the_report_says_why_it_was_not_seen(trace, bundle):
    traced = trace(bundle / "start", flags=["--error-exitcode", "9"])
    assert (traced.result.returncode, traced.result.stdout) == (9, "hello\n")
    (finding,) = alarms(traced.report)
    (reason,) = finding["details"]["reasons"]
    assert finding["kind"] == "no-calls"
    assert "start names old, which uses an older glibc" in reason


def test_a_rank_that_ran_untraced_is_missed_among_traced_ones(bundle, build, tmp_path):
    for rank, program in enumerate([build("capture/obeys.c"), bundle / "old"]):
        flags = ["--no-report", "-o", tmp_path / "run"]
        assert clshim("trace", *flags, program, env={"PMI_RANK": rank}, input="").returncode == 0
    (finding,) = alarms(report_of(tmp_path / "run"))
    assert "rank 1" in finding["message"]
    assert "older glibc" in finding["advice"]


@pytest.mark.parametrize(
    ("command", "is_refused"),
    [
        ("./old", True),
        ("./by_rpath", True),
        ("./script", True),
        ("/usr/bin/env A=1 ./old", True),
        ("/bin/sh start", True),
        ("LINKER --library-path . ./plain", True),
        ("./plain ./old", False),
        ("./unrelated", False),
    ],
)
def test_each_way_to_start_it(bundle, monkeypatch, command, is_refused):
    monkeypatch.chdir(bundle)
    words = command.replace("LINKER", str(next(bundle.glob("ld-*")))).split()
    assert bool(find_older_glibc(words[0], words)) == is_refused
