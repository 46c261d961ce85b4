"""Name this moment of a running trace, for plots and for --since and --until.

example:
  clshim mark server.clshim before
  ./send-request
  clshim mark server.clshim after
  clshim report server.clshim --since before --until after
"""

import argparse
import os
from pathlib import Path

from clshim.errors import ClshimError

MOST_BYTES = 256  # as for clshim_mark()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", type=Path, help="a trace's folder")
    parser.add_argument("text", metavar="TEXT", help="the moment's name")


def run(arguments: argparse.Namespace) -> int:
    from clshim.trace.format.marks import add_mark, latest_calls
    from clshim.trace.parts import read_parts
    from clshim.trace.storage import Folder, open_storage

    trace, text = arguments.trace, arguments.text
    if not text.strip() or len(os.fsencode(text)) > MOST_BYTES:
        raise ClshimError(f"a mark needs a text of 1 to {MOST_BYTES} bytes")
    storage = open_storage(trace)
    if not isinstance(storage, Folder):
        raise ClshimError(f"{trace} is a pack: only a running trace's folder can be marked")
    folders = [
        trace / part.folder
        for part in read_parts(storage)
        if (part.run and not part.run.end_wall_ns)
        or part.may_grow
        or latest_calls(trace / part.folder)
    ]
    if not folders:
        raise ClshimError(f"the run in {trace} has ended: give --since and --until a time instead")
    add_mark(folders, text)
    return 0
