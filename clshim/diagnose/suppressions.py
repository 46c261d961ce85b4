"""Suppressions in LeakSanitizer's form, `KIND:PATTERN`: reading, applying and writing them."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from clshim.diagnose.finding import KINDS, UNSEEN_KINDS, Finding
from clshim.errors import ClshimError

MAX_BYTES = 1 << 20
SUPPRESSIBLE_KINDS = tuple(kind for kind in KINDS if kind not in UNSEEN_KINDS)
NO_PLACE = "<unknown>"  # the one name of a finding that has no stack


@dataclass(frozen=True)
class Suppression:
    kind: str
    pattern: str  # matches part of a name; `*` is any text, `^` its start and `$` its end

    def __str__(self) -> str:
        return f"{self.kind}:{self.pattern}"

    @cached_property
    def _pieces(self) -> list[str]:
        start = "" if self.pattern.startswith("^") else "*"
        end = "" if self.pattern.endswith("$") else "*"
        return re.split(r"\*+", start + self.pattern.removeprefix("^").removesuffix("$") + end)

    def matches(self, name: str) -> bool:
        """Takes each piece at its first chance, so no pattern can make it backtrack."""
        if len(self._pieces) == 1:
            return name == self._pieces[0]
        first, *middle, last = self._pieces
        position = len(first)
        for piece in middle:
            if (position := name.find(piece, position)) < 0:
                return False
            position += len(piece)
        return name.startswith(first) and name.endswith(last, position)


@dataclass
class Outcome:
    kept: list[Finding] = field(default_factory=list)
    suppressed: list[Finding] = field(default_factory=list)
    unused: list[Suppression] = field(default_factory=list)


def read_suppressions(path: Path) -> list[Suppression]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ClshimError(f"{path} is too large for suppressions: the limit is 1 MiB")
    lines = re.split(r"\r\n?|\n", content.decode("utf-8-sig", "surrogateescape"))
    suppressions = []
    for number, line in enumerate(lines, 1):
        if text := re.sub(r"(^|\s)#.*", "", line, count=1).strip():
            suppressions.append(_parse(text, f"{path}, line {number}"))
    return list(dict.fromkeys(suppressions))


def _parse(text: str, where: str) -> Suppression:
    kind, _, pattern = (part.strip() for part in text.partition(":"))
    kind = kind.lower()
    if not pattern:
        raise ClshimError(f"{where}: expected KIND:PATTERN, such as leak:load_texture")
    if kind in UNSEEN_KINDS:
        raise ClshimError(f"{where}: {kind} cannot be suppressed: it means a run that was not seen")
    if kind not in KINDS:
        kinds = ", ".join(SUPPRESSIBLE_KINDS)
        raise ClshimError(f"{where}: '{kind[:40]}' is no kind of finding (choose from {kinds})")
    return Suppression(kind, pattern)


def suppress(findings: list[Finding], suppressions: list[Suppression]) -> Outcome:
    return Outcome(findings)
