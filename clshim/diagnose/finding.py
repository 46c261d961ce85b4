"""What a diagnosis says."""

import enum
from dataclasses import dataclass, field
from typing import Any

from clshim.diagnose.kinds import KINDS, Rule, Tag
from clshim.opencl.types import noun
from clshim.trace.symbols.frames import Frame


class Severity(enum.IntEnum):
    NOTE = 0
    WARNING = 1
    ERROR = 2

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Stack:
    role: str  # created, retained, released, used, called...
    count: int
    frames: tuple[Frame, ...]  # innermost first
    site: Frame | None  # the innermost that is the user's
    bytes: int = 0
    is_truncated: bool = False  # its outer frames are missing


@dataclass(frozen=True)
class Subject:
    """Where the model holds a finding's evidence, for the views that draw it."""

    process: int  # its number
    series: int | None = None  # a row of its series
    stack: int | None = None  # of a loop in its iterations
    time_ns: int | None = None  # of a failure or a death


@dataclass
class Finding:
    """The contract's fields. Texts are plain, and may hold whatever the user's names do."""

    kind: str
    severity: Severity
    message: str  # one sentence: what happened, and how much
    advice: str  # what to do
    object: str | None = None
    count: int | None = None
    bytes: int | None = None
    call: str | None = None
    site: Frame | None = None
    evidence: list[str] = field(default_factory=list)  # sentences: what else was measured
    inference: str | None = None  # what we conclude, but did not see
    examples: list[str] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)  # the most frequent first, within each role
    details: dict[str, Any] = field(default_factory=dict)  # JSON values
    subjects: list[Subject] = field(default_factory=list)  # at least one for each process concerned
    parts: list["Finding"] = field(default_factory=list)  # one owner's findings, which it joins
    is_prominent: bool = False  # a note that matters enough for a line in the default report

    @property
    def rule(self) -> Rule:
        """Its kind's row in the registry."""
        return KINDS[self.kind]

    @property
    def unit(self) -> str:
        """What `count` counts, if it is an amount."""
        return noun(self.object or "object") if self.has(Tag.OBJECTS) else self.rule.unit or ""

    def has(self, tags: Tag) -> bool:
        return tags in self.rule.tags
