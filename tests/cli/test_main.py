"""What all commands share."""

import subprocess
from importlib.metadata import version

import pytest
from support import CLSHIM, clshim

from clshim.cli.main import COMMANDS
from clshim.cli.trace import parse_size


def test_version():
    assert clshim("--version").stdout == f"clshim {version('clshim')}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    result = clshim(command, "--help")
    assert result.returncode == 0
    assert f"clshim {command}" in result.stdout.lower().partition("example")[2]


def test_an_unknown_command_lists_the_known_ones():
    result = clshim("tarce\x1b[2J")
    assert result.returncode == 2 and result.stderr.count("\n") == 1
    assert "trace" in result.stderr and "\x1b" not in result.stderr


def test_a_closed_pipe_is_no_error(trace):
    command = [CLSHIM, "report", trace("true").path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as reporting:
        reporting.stdout.close()
        assert reporting.stderr.read() == b""
    assert reporting.returncode == 0


@pytest.mark.parametrize(
    ("text", "size"),
    [("4097", 4097), ("64k", 64 << 10), ("1.5M", 3 << 19), ("2 GiB", 2 << 30), ("3MB", 3 << 20)],
)
def test_sizes_as_people_type_them(text, size):
    assert parse_size(text) == size
