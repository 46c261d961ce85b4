"""Show one object's life: each call that created, retained, released or used it.

REFS is the number of references that the program holds after the call.

examples:
  clshim history run mem#12
  clshim history run p2:event#7
"""

import argparse
from pathlib import Path

from clshim.cli.loading import add_trace_argument, progress_bar, trace_path
from clshim.cli.messages import say
from clshim.cli.streaming import stream, warn_of_gaps
from clshim.errors import ClshimError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_argument(parser)
    parser.add_argument("object", metavar="OBJECT", help="as reports name it: mem#12 or p2:mem#12")


def run(arguments: argparse.Namespace) -> int:
    from clshim.model.model import Model
    from clshim.model.totals import folded_calls
    from clshim.query.batches import batches
    from clshim.query.object_history import ObjectHistory, find_object, unknown_object
    from clshim.report.text.history import fate, history

    if not arguments.trace and Path(arguments.object).exists():
        raise ClshimError(f"name an object of {arguments.object} too, such as mem#1")
    model = Model(trace_path(arguments))
    with progress_bar() as progress:
        name = find_object(model, arguments.object, progress)
    model.processes = [name.process]
    followed = ObjectHistory(name)
    if not stream(lambda progress: history(followed, batches(model, progress))):
        if name.was_seen and (loss := folded_calls(model)):
            say(f"{loss}, and every call on {name} is among them")
            print(fate(followed))
            return 0
        with progress_bar() as progress:
            raise unknown_object(model, arguments.object, progress)
    warn_of_gaps(model)
    return 0
