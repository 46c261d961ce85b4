"""Traces a block of the running interpreter."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from clshim.api.blocks import Block, open_block
from clshim.api.findings import Finding, findings_of
from clshim.api.owners import owned
from clshim.diagnose import finding as internal
from clshim.errors import ClshimError
from clshim.report.report import make_report

_MOST_COLLECTIONS = 3  # a finalizer may make more garbage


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
    finally:
        if block.recorder.pid != os.getpid():
            run._why_none = "the block began before the fork, so its findings are the parent's"
        else:
            close(block)
            if block.blind_spot:
                run._why_none = block.blind_spot
            else:
                run._findings = judge(block)
    if block.blind_spot:  # not reached after an exception, which matters more
        raise ClshimError(block.blind_spot)


def close(block: Block) -> None:
    """End the block, once the garbage that holds OpenCL objects has gone."""
    try:
        for _ in range(_MOST_COLLECTIONS):
            if not block.holds_anything() or not gc.collect():
                break
    finally:
        block.recorder.close(block)


def judge(block: Block, owners: Sequence[object] = ()) -> list[Finding]:
    """The errors and warnings of a closed block. What `owners` hold is no leak."""
    excerpt = block.excerpt
    rows = excerpt.held
    is_anothers = block.foreign(rows)
    if not is_anothers.all():
        is_anothers[~is_anothers] = owned(excerpt, rows[~is_anothers], owners)
    excerpt.disown(rows[is_anothers])

    report = make_report(excerpt.as_model(), [])
    report.findings = [
        finding
        for finding in report.findings
        if finding.severity > internal.Severity.NOTE and finding.kind != "no-calls"
    ]
    if excerpt.is_complete and not excerpt.tables.totals["calls"]:
        report.findings.append(_no_calls())
    return findings_of(report)


def _no_calls() -> internal.Finding:
    return internal.Finding(
        "no-calls",
        internal.Severity.WARNING,
        "No OpenCL call was seen during the block, so nothing was checked.",
        "A block covers only its own process. To follow others, use `clshim trace`.",
    )
