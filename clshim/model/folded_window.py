"""A window that starts or ends in folded time: the difference between two snapshots of a replay."""

import numpy as np

from clshim.model.replay import Replay
from clshim.model.saved_state import SCALARS, Tables, saved_rows
from clshim.model.tables import Objects, Totals
from clshim.trace.format.layout import Rows, lib

_IN_SNAPSHOTS = (SCALARS, "objects", "links", "origins", "incidents", "stacks", "functions")
_SUMS = {  # the fields that only add up, by table
    "origins": ("created", "created_bytes"),
    "incidents": ("count", "total_ns", "context_changes"),
    "stacks": ("calls", "failures", "estimated", "total_ns", "iterations"),
    "functions": ("calls", "failures", "estimated", "moved_bytes", "total_ns"),
}
_SAMPLED_SUMS = ("calls", "commands", "work_items", "builds", "launches", "waits")
_TOTAL_SUMS = (*_SAMPLED_SUMS, "created", "retained", "released", "plain_uses", "plain_copies")


def snapshot_of(replay: Replay) -> Tables:
    """Copies of what a window needs of one moment."""
    state = saved_rows(replay)
    tables = {name: state[name].copy() for name in _IN_SNAPSHOTS if name in state}
    objects = tables["objects"]
    objects[1:][objects["state"][1:] != lib.STATE_ALIVE] = 0
    return tables


class FoldedWindow(Replay):
    """What the window's own replay would hold of objects, counts and incidents. It knows no peaks,
    and its timelines show the change since the window's start. It takes no calls."""

    def __init__(self, start: Tables | None, end: Tables, later: Replay) -> None:
        """`later` has got at least as far as `end`, and gives the series and timelines."""
        super().__init__()
        later.settle()
        start = start or snapshot_of(Replay())
        self._before, self._sums = start[SCALARS]["totals"][0], end[SCALARS]["totals"][0]
        self._tables = {name: rows for name, rows in end.items() if name != SCALARS}
        self._subtract(start)
        self._drop_older_objects()
        for name, field in (("origins", "series"), ("stacks", "site")):
            self._tables[name][field] = later.table(name)[field][: len(self._tables[name])]
        self._tables["series"] = self._series(later.table("series"))
        self._add_timelines(later, start["origins"])
        self._totals = Totals(self._sums)

    def table(self, name: str) -> Rows:
        return self._tables[name] if name in self._tables else super().table(name)

    def _subtract(self, start: Tables) -> None:
        for name in _SUMS.keys() & start.keys():
            for field in _SUMS[name]:
                self._tables[name][field][: len(start[name])] -= start[name][field]
        for field in _TOTAL_SUMS:
            self._sums[field] -= self._before[field]
        if "incidents" in start:
            incidents = self._tables["incidents"]
            older = incidents[: len(start["incidents"])]
            older["examples"], older["first_ns"] = 0, older["last_ns"]  # the first is unknown
            self._tables["incidents"] = incidents[incidents["count"] > 0]

    def _drop_older_objects(self) -> None:
        objects, links = self._tables["objects"], self._tables["links"]
        is_older = objects["created_call"] < self._before["calls"]
        objects[1:][is_older[1:]] = 0
        objects["parent"][is_older[objects["parent"]]] = 0
        holds = np.flatnonzero(links["kind"] == lib.LINK_HOLDS)
        links["kind"][holds[is_older[links["target"][holds]]]] = lib.LINK_UNUSED
        links["kind"][is_older[links["owner"]]] = lib.LINK_UNUSED

    def _series(self, later: Rows) -> Rows:
        objects, origins = self._tables["objects"], self._tables["origins"]
        series = np.zeros(len(later), later.dtype)
        for field in ("site", "kind", "name", "largest"):
            series[field] = later[field]
        series["first_ns"], series["last_ns"] = self._before["now_ns"], self._sums["now_ns"]
        for field in origins.dtype.names or ():
            if field.startswith(("count", "bytes")):
                origins[field] = 0
        view = Objects(objects)
        is_mapping = view.is_open_mapping
        np.add.at(origins["count"], view.origin, (view.references > 0) | is_mapping)
        charged = np.where(is_mapping, view.origin, objects["charged_origin"])
        np.add.at(origins["bytes"], charged, view.own_bytes)
        launches = series["kind"][origins["series"]] == lib.KIND_LAUNCHES
        origins["count"][launches] = origins["created"][launches]
        origins["bytes"][launches] = origins["created_bytes"][launches]
        for field in ("count", "bytes", "created"):
            series[field] = _by_series(series, origins["series"], origins[field])
        self._sums["objects"] = series["count"][: lib.TYPE_COUNT].sum()
        self._sums["bytes"] = series["bytes"][: lib.TYPE_COUNT].sum()
        self._sums["peak_bytes"] = self._sums["objects_at_peak"] = 0
        return series

    def _add_timelines(self, later: Replay, older: Rows) -> None:
        """The samples that lie within the window, and a last one with its exact result."""
        series = self._tables["series"]
        samples, points = later.table("samples"), later.table("points")
        first = int(np.searchsorted(samples["start_ns"], self._before["now_ns"], side="right"))
        end = max(first, int(np.searchsorted(samples["end_ns"], self._sums["now_ns"])))
        samples = np.concatenate(
            [samples[first:end], np.zeros(1, samples.dtype)], dtype=samples.dtype
        )
        for field in _SAMPLED_SUMS:
            samples[field] -= int(self._before[field])
            samples[field][-1] = self._sums[field]
        for field in ("bytes", "most_bytes"):
            samples[field] = np.maximum(samples[field] - self._before["bytes"], 0)
            samples[field][-1] = self._sums["bytes"]
        samples["start_ns"][-1] = samples["end_ns"][-1] = self._sums["now_ns"]

        points = points[(first <= points["sample"]) & (points["sample"] < end)]
        points["sample"] -= first
        last = np.zeros(len(series), points.dtype)
        last["series"], last["sample"] = np.arange(len(series)), end - first
        of_origin = self._tables["origins"]["series"][: len(older)]
        for amount in ("count", "bytes"):
            base = _by_series(series, of_origin, older[amount])[points["series"]]
            for field in (amount, f"least_{amount}", f"most_{amount}"):
                points[field], last[field] = np.maximum(points[field] - base, 0), series[amount]
        self._tables["samples"] = samples
        self._tables["points"] = np.concatenate([points, last], dtype=points.dtype)


def _by_series(series: Rows, rows: Rows, amounts: Rows) -> Rows:
    """The origins' sums for each series, and for the totals by type."""
    sums = np.zeros(len(series), np.int64)
    np.add.at(sums, rows[1:], amounts[1:].astype(np.int64))
    sites = np.flatnonzero((series["site"] >= 0) & (series["kind"] < lib.TYPE_COUNT))
    np.add.at(sums, series["kind"][sites], sums[sites])
    return sums
