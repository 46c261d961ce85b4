"""Where a command's result goes: `-o FILE`, or standard output."""

import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from clshim.cli.draft import open_draft
from clshim.errors import ClshimError
from clshim.trace.format.run import read_run
from clshim.trace.storage import Folder

STANDARD_OUTPUT = ("-", "/dev/stdout")


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """A file appears whole or not at all. Open it before long work, to fail early."""
    if path is None or str(path) in STANDARD_OUTPUT:
        yield sys.stdout.buffer
    elif _is_stream(path):
        with path.open("ab") as file:
            yield file
    else:
        with _replacing(path) as file:
            yield file


@contextmanager
def open_text_output(path: Path | None) -> Iterator[TextIO]:
    """As `open_output`, in UTF-8."""
    with open_output(path) as file:
        yield cast(TextIO, codecs.getwriter("utf-8")(file, "backslashreplace"))


@contextmanager
def unless_reader_leaves() -> Iterator[None]:
    """Carry on when the pipe's reader has seen enough: a gate still has its status to give."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _is_stream(path: Path) -> bool:
    is_descriptor = path.is_relative_to("/dev/fd") or str(path) == "/dev/stderr"
    return is_descriptor or (path.exists() and not path.is_file())


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    if _holds_trace(target):
        raise ClshimError(f"{path} holds a trace, and is never overwritten: choose another name")
    hidden = target.with_name(f".clshim-{os.urandom(6).hex()}")
    try:
        with open_draft(target, hidden) as file:
            yield file
    except OSError as error:
        if error.filename is None or str(hidden) in (error.filename, error.filename2):
            raise ClshimError(f"cannot write {path}: {error.strerror}") from error
        raise


def _holds_trace(file: Path) -> bool:
    from clshim.trace.format.budget import BUDGET_FILE
    from clshim.trace.pack.archive import TRACE_FILE, is_pack

    if not (file.exists() and (TRACE_FILE.fullmatch(file.name) or file.name == BUDGET_FILE)):
        return is_pack(file)
    try:
        read_run(Folder(file.parent))
    except ClshimError:  # then run.json may well be a report of ours
        return any(file.parent.glob("*.calls"))
    return True
