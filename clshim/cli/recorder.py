"""Write a recorder: the shim and a shell script, for a machine that has no Python.

Copy the folder there, record, and bring the trace back for `clshim report`.

examples:
  clshim recorder -o recorder
  clshim recorder -o recorder --cc aarch64-linux-gnu-gcc
  recorder/clshim-record -o run ./app
"""

import argparse
import shlex
from pathlib import Path

from clshim.capture.recorder.build import write_recorder
from clshim.cli.messages import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FOLDER", type=Path, required=True, help="the folder to write"
    )
    parser.add_argument(
        "--cc",
        metavar="COMPILER",
        help="build the shim with this compiler, for another processor or an older glibc "
        "(default: copy the installed shim)",
    )


def run(arguments: argparse.Namespace) -> int:
    script = shlex.quote(str(write_recorder(arguments.output, arguments.cc)))
    say(f"copy the folder anywhere, and record with: {script} -o TRACE PROGRAM [ARG...]")
    return 0
