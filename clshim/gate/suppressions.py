"""Suppressions in LeakSanitizer's form, `KIND:PATTERN`, and the files that hold them."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clshim import units
from clshim.diagnose.kinds import KINDS, Tag, tagged
from clshim.errors import ClshimError

MAX_BYTES = 1 << 20
SKIP = "skip"  # in the place of a kind: it hides nothing, but moves call sites outwards

_COMMENT = re.compile(r"(^|\s)#.*")


@dataclass(frozen=True)
class Suppression:
    kind: str
    pattern: str  # matches part of a name; `*` is any text, `^` its start and `$` its end

    def __str__(self) -> str:
        return f"{self.kind}:{self.pattern}"

    @cached_property
    def bare_pattern(self) -> str:
        return self.pattern.removeprefix("^").removesuffix("$")

    @cached_property
    def pieces(self) -> list[str]:
        """The literal texts between wildcards. An end without an anchor has a wildcard."""
        start = "" if self.pattern.startswith("^") else "*"
        end = "" if self.pattern.endswith("$") else "*"
        return re.split(r"\*+", start + self.bare_pattern + end)

    def matches(self, name: str) -> bool:
        """Takes each piece at its first chance, so no pattern can make it backtrack."""
        if len(self.pieces) == 1:
            return name == self.pieces[0]
        first, *middle, last = self.pieces
        position = len(first)
        for piece in middle:
            if (position := name.find(piece, position)) < 0:
                return False
            position += len(piece)
        return name.startswith(first) and name.endswith(last, position)


def read_suppressions(path: Path) -> list[Suppression]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ClshimError(f"{path} is over the limit of {units.size(MAX_BYTES)} for suppressions")
    if b"\0" in content:
        raise ClshimError(f"{path} is not UTF-8 text: save it as UTF-8")
    lines = re.split(r"\r\n?|\n", content.decode("utf-8-sig", "surrogateescape"))
    texts = (_COMMENT.sub("", line).strip() for line in lines)
    return [_parse(text, f"{path}, line {number}") for number, text in enumerate(texts, 1) if text]


def _parse(text: str, where: str) -> Suppression:
    kind, _, pattern = (part.strip() for part in text.partition(":"))
    kind = kind.lower().replace("_", "-")
    if not pattern:
        raise ClshimError(f"{where}: expected KIND:PATTERN, such as leak:load_texture")
    if kind in tagged(Tag.UNSEEN):
        raise ClshimError(f"{where}: {kind} cannot be suppressed, since the run was not checked")
    if kind not in KINDS and kind != SKIP:
        kinds = ", ".join(sorted(KINDS.keys() - tagged(Tag.UNSEEN)))
        raise ClshimError(
            f"{where}: '{kind[:40]}' is not a kind of finding (choose from {kinds}, or {SKIP})"
        )
    return Suppression(kind, pattern)
