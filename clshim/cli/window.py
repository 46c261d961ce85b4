"""--since and --until, for the commands that judge a window of a trace."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from clshim.cli.streaming import parse_time

if TYPE_CHECKING:
    from clshim.model.moments import When


def add_window_arguments(parser: argparse.ArgumentParser) -> None:
    window = parser.add_argument_group(
        "a window",
        "What was created in it and is live at its end is a leak. WHEN is a mark's text,\n"
        "or a time after the start, such as 1.5, 200ms or 3min.",
    )
    window.add_argument("--since", metavar="WHEN", help="its start (default: the trace's)")
    window.add_argument("--until", metavar="WHEN", help="its end (default: the trace's, so far)")


def chosen_window(arguments: argparse.Namespace) -> tuple[When | None, When | None] | None:
    since, until = _when(arguments.since), _when(arguments.until)
    return (since, until) if since or until else None


def _when(text: str | None) -> When | None:
    from clshim.model.moments import When

    try:
        return None if text is None else When(text, parse_time(text))
    except argparse.ArgumentTypeError:
        return When(text or "", None)
