"""Measures text, and makes users' names fit. Lengths are in inches."""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate, takewhile
from typing import Any

from matplotlib.font_manager import FontProperties, findfont
from matplotlib.ft2font import FT2Font
from matplotlib.textpath import text_to_path

from clshim.printable import printable
from clshim.report.plot import palette

_LONGEST = 2000  # characters; more than any space here can take
_HINTING = 1.04  # glyphs are rounded to whole pixels


@dataclass(frozen=True)
class Type:
    size: float
    colour: str = palette.INK
    weight: str = "normal"
    family: str = "DejaVu Sans"

    @property
    def options(self) -> dict[str, Any]:
        """For matplotlib's text. A dollar sign stays one."""
        generic = "monospace" if "Mono" in self.family else "sans-serif"  # for an SVG's viewer
        font = {"size": self.size, "weight": self.weight, "family": [self.family, generic]}
        return font | {"color": self.colour, "parse_math": False}

    @property
    def line_height(self) -> float:
        return self.size * 1.45 / 72

    def width(self, text: str) -> float:
        return sum(map(self._advance, text))

    def fit(self, text: str, room: float) -> str:
        """On one line, without its middle if need be: a place's end says as much as its start."""
        if len(text) > _LONGEST:
            text = text[: _LONGEST // 2] + text[-_LONGEST // 2 :]
        text = self._drawable(text)
        if self.width(text) <= room:
            return text
        room -= self.width("…")
        return f"{self._start(text, room * 0.4)}…{self._start(text[::-1], room * 0.6)[::-1]}"

    def wrap(self, text: str, room: float, most_lines: int) -> list[str]:
        rest, lines = self._drawable(text[:_LONGEST]), list[str]()
        while self.width(rest) > room and len(lines) < most_lines - 1:
            line = self._start(rest, room)
            lines.append(line.rpartition(" ")[0] or line)
            rest = rest[len(lines[-1]) :].lstrip()
        if self.width(rest) > room:
            rest = self._start(rest, room - self.width("…")) + "…"
        return [*lines, rest]

    def _start(self, text: str, room: float) -> str:
        ends = accumulate(map(self._advance, text))
        return text[: len(list(takewhile(lambda end: end <= room, ends)))]

    def _advance(self, letter: str) -> float:
        return _advance(self.family, self.weight, letter) * self.size / 72 * _HINTING

    def _drawable(self, text: str) -> str:
        """Spells out what the font lacks, which would show as empty boxes."""
        known = _letters(self.family, self.weight)
        return "".join(
            letter if ord(letter) in known else letter.encode("unicode_escape").decode()
            for letter in printable(text)
        )


HEADLINE = Type(17, weight="bold")
TITLE = Type(11, weight="bold")
BODY = Type(9.5)
LABEL = Type(9)
SMALL = Type(8.5, palette.MUTED)
CODE = Type(8.5, palette.MUTED, family="DejaVu Sans Mono")


@cache
def _advance(family: str, weight: str, letter: str) -> float:
    font = FontProperties(family=[family], weight=weight, size=100)
    return float(text_to_path.get_text_width_height_descent(letter, font, ismath=False)[0]) / 100


@cache
def _letters(family: str, weight: str) -> frozenset[int]:
    return frozenset(
        FT2Font(findfont(FontProperties(family=[family], weight=weight))).get_charmap()
    )
