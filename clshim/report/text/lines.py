"""Lines of styled text, and how they reach a terminal or a pipe."""

import os
import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TextIO

from clshim.printable import printable

WIDEST = 110
NARROWEST = 40

_GLUE = "\N{NO-BREAK SPACE}"  # `printable` spells out any that a user's text holds
_BEFORE_UNIT = re.compile(r"(?<=\d) (?=([KMGTPE]i)?B\b|[nµm]?s\b)")


@dataclass(frozen=True)
class Line:
    """`text` wraps at its spaces, and a list only between its items. Styles are rich's."""

    text: str | list[str] = ""
    style: str = ""
    label: str = ""  # goes before the text
    label_style: str = "dim"
    indent: int | None = None  # of the lines after the first; by default, the label's width


def plain(lines: Iterable[Line], width: int | None = None) -> str:
    rows = (row for line in lines for row in _rows(line, width))
    return "".join(f"{label}{text}".rstrip() + "\n" for label, text, _ in rows)


def formatted_for(stream: TextIO | None, lines: Iterable[Line]) -> str:
    """Wrapped and in colour for a terminal. Elsewhere a line stays whole, for grep."""
    if stream is None or not stream.isatty():
        return plain(lines)
    columns = os.get_terminal_size(stream.fileno()).columns or shutil.get_terminal_size().columns
    width = max(NARROWEST, min(columns, WIDEST))
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return plain(lines, width)
    return "".join(
        _styled(label, line.label_style) + _styled(text, line.style) + "\n"
        for each in lines
        for label, text, line in _rows(each, width)
    )


def table(rows: list[list[str]], alignments: str) -> list[str]:
    """Rows of padded cells. `alignments` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=True)]
    return ["  ".join(map(format, row, specs)).rstrip() for row in rows]


def _rows(line: Line, width: int | None) -> Iterator[tuple[str, str, Line]]:
    if isinstance(line.text, str):
        text = _BEFORE_UNIT.sub(_GLUE, printable(line.text))
    else:
        text = " ".join(printable(item).replace(" ", _GLUE) for item in line.text)
    label = printable(line.label)
    indent = " " * (len(label) if line.indent is None else line.indent)
    wrapper = textwrap.TextWrapper(
        width or 0, label, indent, break_long_words=False, break_on_hyphens=False
    )
    first, *rest = wrapper.wrap(text) if width and text else [label + text]
    yield label, first[len(label) :].replace(_GLUE, " ").rstrip(), line
    for row in rest:
        yield "", row.replace(_GLUE, " "), line


def _styled(text: str, style: str) -> str:
    from rich.style import Style  # a pipe is spared the import

    return Style.parse(style).render(text) if style else text
