"""Traces a block of the running interpreter."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import CO_NEWLOCALS
from traceback import walk_tb

from clshim.api.blocks import Block, open_block
from clshim.api.findings import Finding
from clshim.api.judging import close, judge
from clshim.errors import ClshimError


class Run:
    """What `tracing()` saw."""

    def __init__(self) -> None:
        self._findings: list[Finding] | None = None
        self._why_none = "the findings are known only once the `with` block has ended"

    @property
    def findings(self) -> list[Finding]:
        """What the block left behind or did wrong, worst first. Notes are left out."""
        if self._findings is None:
            raise ClshimError(self._why_none)
        return list(self._findings)


@contextmanager
def tracing() -> Iterator[Run]:
    """Trace the OpenCL calls that this process makes during the block, in any thread.

    Raises ClshimError where some of them cannot be seen.
    """
    run, block = Run(), open_block()
    try:
        yield run
    except BaseException as error:  # which matters more than any blind spot
        _conclude(run, block, _variables_held_by(error))
        raise
    _conclude(run, block, [])
    if block.blind_spot:
        raise ClshimError(block.blind_spot)


def _conclude(run: Run, block: Block, owners: Sequence[object]) -> None:
    if block.recorder.pid != os.getpid():
        run._why_none = "the block began before the fork, so its findings are the parent's"
        return
    close(block)
    if block.blind_spot:
        run._why_none = block.blind_spot
    else:
        run._findings = judge(block, owners)


def _variables_held_by(error: BaseException) -> list[object]:
    """Those of the functions that it left: not ours, and not the one with the block."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)][2:]
    return [
        value
        for frame in frames
        if frame.f_code.co_flags & CO_NEWLOCALS
        for value in frame.f_locals.values()
    ]
