"""Sums chosen calls by function."""

from collections.abc import Iterable

import numpy as np

from clshim.model.totals import FunctionTotals
from clshim.opencl.functions import Trait, function_name
from clshim.query.selection import Chosen
from clshim.trace.format.layout import Rows


class CallTotals:
    def __init__(self, choices: Iterable[Chosen]) -> None:
        self.functions: dict[str, FunctionTotals] = {}
        self.in_flight = 0  # calls that are counted, but have no time
        for chosen in choices:
            self._add(chosen)

    def _add(self, chosen: Chosen) -> None:
        batch, rows = chosen.batch, chosen.rows
        functions = batch.calls["function"][rows].astype(np.intp)
        durations = batch.calls["duration_ns"][rows]
        self.in_flight += int(np.count_nonzero(durations < 0))
        counts = np.bincount(functions)

        def folded(operation: np.ufunc, values: Rows) -> Rows:
            results = np.zeros(len(counts), np.int64)
            operation.at(results, functions, values.astype(np.int64))
            return results

        moves = (batch.having(Trait.MOVES) & batch.succeeded)[rows]
        moved = folded(np.add, batch.bytes[rows] * moves if moves.any() else moves)
        failures = folded(np.add, batch.calls["status"][rows] != 0)
        times, longest = folded(np.add, np.maximum(durations, 0)), folded(np.maximum, durations)
        for function in np.flatnonzero(counts).tolist():
            totals = self.functions.setdefault(function_name(function), FunctionTotals())
            totals.calls += int(counts[function])
            totals.failures += int(failures[function])
            totals.moved_bytes += int(moved[function])
            totals.total_ns += int(times[function])
            totals.longest_ns = max(totals.longest_ns, int(longest[function]))
