"""Reads the .dwo and .dwp files of -gsplit-dwarf with llvm-symbolizer, as `symbolic` cannot."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

READER = "llvm-symbolizer"

Lookup = Callable[[int], list[tuple[str, str, int]]]  # symbol, file and line; innermost first


@contextmanager
def open_split_dwarf(binary: Path) -> Iterator[Lookup | None]:
    """None where the reader is not installed."""
    if not (reader := shutil.which(READER)):
        yield None
        return
    command = [reader, f"--obj={binary}", "--output-style=JSON", "--no-demangle"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:

        def lookup(address: int) -> list[tuple[str, str, int]]:
            assert child.stdin
            assert child.stdout
            with suppress(OSError, ValueError, KeyError):  # it failed on the file, or is too old
                child.stdin.write(b"%#x\n" % address)
                frames = json.loads(os.fsdecode(child.stdout.readline()))["Symbol"]
                return [(f["FunctionName"], f["FileName"], f["Line"]) for f in frames if f["Line"]]
            return []

        yield lookup
