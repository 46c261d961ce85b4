"""The rows of functions.table."""

import enum
import re
from dataclasses import dataclass
from pathlib import Path

_ROW = re.compile(r"(\d+) +(\w+)\((.*)\)(?: -> (\w+))?(.*)")


class Trait(enum.IntFlag):
    """What a function means beyond its operands."""

    COMMAND = enum.auto()  # puts a command on a queue: every clEnqueue*
    PROBE = enum.auto()  # programs commonly call it to see whether it fails
    ALLOCATES = enum.auto()  # asks for storage
    BUILDS = enum.auto()
    SPECIALIZES = enum.auto()  # makes a program differ from others with its source
    CLONES = enum.auto()
    SETS_ARGUMENT = enum.auto()
    LAUNCHES = enum.auto()
    MOVES = enum.auto()  # reads, writes, copies or fills memory
    MAPS = enum.auto()
    UNMAPS = enum.auto()
    WAITS = enum.auto()  # returns when its queue or events have finished
    OBSERVES = enum.auto()  # lets the program learn that its event has finished
    KEEPS = enum.auto()  # its command buffer keeps the other objects alive
    FREQUENT = enum.auto()  # worth a copy of the hook that is compiled for its row alone


@dataclass(frozen=True)
class Function:
    number: int
    name: str
    parameters: tuple[str, ...]
    result: str
    traits: Trait
    exported: bool  # programs may link to it; the others they can only fetch by address


def _read_table() -> dict[int, Function]:
    functions = {}
    exported = True
    for line in Path(__file__).with_suffix(".table").read_text("utf-8").splitlines():
        if line.startswith("["):
            exported = line != "[fetched by address]"
        elif row := _ROW.fullmatch(line):
            number, name, parameters, result, words = row.groups()
            traits = Trait.COMMAND if name.startswith("clEnqueue") else Trait(0)
            for word in words.split():
                traits |= Trait[word.upper()]
            spelled_out = tuple(parameters.replace("EVENTS", "count event[] new:event").split())
            functions[int(number)] = Function(
                int(number), name, spelled_out, result or "status", traits, exported
            )
        elif line and not line.startswith("#"):
            raise ValueError(f"functions.table: not a row: {line}")
    return functions


FUNCTIONS = _read_table()


def function_name(number: int) -> str:
    return FUNCTIONS[number].name if number in FUNCTIONS else f"function{number}"


def release_function(object_type: str) -> str:
    return next(f.name for f in FUNCTIONS.values() if f"-{object_type}" in f.parameters)
