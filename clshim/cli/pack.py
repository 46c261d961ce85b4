"""Compress a trace into one file, which every command reads as it is.

The file holds function names, and a few lines of source around your own frames.

example:
  clshim pack run.clshim -o run.zst && clshim report run.zst
"""

import argparse
from pathlib import Path

from clshim.cli.loading import add_trace_argument, trace_path
from clshim.cli.output import open_output
from clshim.errors import ClshimError
from clshim.trace.storage import open_storage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_argument(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help="the file to write"
    )


def run(arguments: argparse.Namespace) -> int:
    from clshim.trace.pack.archive import write_pack
    from clshim.trace.pack.snapshot import snapshot

    storage = open_storage(trace_path(arguments))
    with open_output(arguments.output) as output:
        if output.isatty():
            raise ClshimError("a pack is not text: name a file for it")
        write_pack(output, snapshot(storage))
    return 0
