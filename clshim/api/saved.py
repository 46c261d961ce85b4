"""Reads a trace that `clshim trace` or `clshim pack` wrote."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from clshim import units
from clshim.api import tables
from clshim.api.findings import Finding, findings_of
from clshim.errors import ClshimError
from clshim.model.model import Model
from clshim.model.totals import folded_calls
from clshim.printable import printable
from clshim.report.coverage import coverage
from clshim.report.report import Report, make_report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Trace:
    """A trace on disk, as `load()` gives it."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._path = report.model.path
        self._findings = findings_of(report)

    def __repr__(self) -> str:
        findings = units.counted(len(self._findings), "finding")
        scope = "" if self._report.alarms else f". {coverage(self._report.model)}"
        return f"<clshim.Trace {str(self._path)!r}: {findings}{scope}>"

    @property
    def findings(self) -> list[Finding]:
        """What went wrong, worst first."""
        return list(self._findings)

    @cached_property
    def objects(self) -> NDArray[np.void]:
        """A row for each object that the program created. Read on first use."""
        with _reading(self._path):
            return self._table(tables.objects, "objects that were deleted by then")

    @cached_property
    def calls(self) -> NDArray[np.void]:
        """A row for each call. Read on first use."""
        with _reading(self._path):
            return self._table(tables.calls, "those calls")

    def _table(self, read: Callable[[Model], NDArray[np.void]], lost: str) -> NDArray[np.void]:
        model = Model(self._path)
        table = read(model)
        if loss := folded_calls(model):
            warnings.warn(f"{loss}: the table lacks {lost}", stacklevel=4)
        return table

    def plot(self) -> "Figure":
        """The figure that `clshim plot` draws."""
        from clshim.report.plot import figure

        return figure(self._report)


def load(path: str | os.PathLike[str]) -> Trace:
    """Read and diagnose a trace's folder or pack. Raises ClshimError where it is neither."""
    name = os.fsdecode(path)
    if not name or "\0" in name:
        raise ClshimError(f"{name!r} is not the path of a trace")
    with _reading(Path(name)):
        # The tables are read later, perhaps from another working folder.
        whole_path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (it never raises)
        return Trace(make_report(Model(whole_path, results_only=True).replay(), []))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClshimError(printable(f"cannot read {path}: {error.strerror}")) from error
