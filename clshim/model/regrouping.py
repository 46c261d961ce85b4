"""Moves a checkpoint's series to the call sites that its stacks have for this reader.

Objects and counts belong to origins, which are by stack, so they are exact under any choice of
sites. A series whose stacks still form one site keeps its peaks and its timeline. Where sites
split or merge, those two begin at the checkpoint.
"""

from collections import defaultdict

import numpy as np

from clshim.model.columns import tuples
from clshim.model.saved_state import MAP, SCALARS, Tables
from clshim.trace.format.layout import Rows, dtype_of, lib

_Key = tuple[int, int, int]  # a series' kind, site and kernel name


def regroup(tables: Tables, sites: list[int]) -> bool:
    """`sites` is by stack. Gives whether every series stayed whole."""
    old, origins = tables["series"], tables["origins"]
    tables["stacks"]["site"] = sites
    own = old[origins["series"]]
    members: dict[_Key, list[int]] = defaultdict(list)
    for row, (kind, stack, name) in enumerate(tuples(own["kind"], origins["stack"], own["name"])):
        if row:
            members[kind, sites[stack], name].append(row)

    sizes = np.bincount(origins["series"][1:], minlength=len(old))
    series_of = origins["series"].tolist()
    firsts = [series_of[rows[0]] for rows in members.values()]
    series = old[[*range(lib.TYPE_COUNT), *firsts]]
    moved = np.full(len(old), -1)  # the new rows of the series that stay whole
    moved[: lib.TYPE_COUNT] = range(lib.TYPE_COUNT)
    entries = np.zeros(len(members), dtype_of("map_entry"))
    for row, ((kind, site, name), rows) in enumerate(members.items(), lib.TYPE_COUNT):
        sources = sorted({series_of[each] for each in rows})
        if len(sources) == 1 and sizes[sources[0]] == len(rows):
            moved[sources[0]] = row
        else:
            _begin_anew(series[row : row + 1], old[sources], origins[rows], tables[SCALARS])
        series["site"][row], origins["series"][rows] = site, row
        entries[row - lib.TYPE_COUNT] = name << 32 | site, kind, row

    tables["series"], tables[MAP + "series"] = series, entries
    tables["changed_series"] = np.flatnonzero(series["has_changed"]).astype(np.uint32)
    if (points := tables.get("points")) is not None:
        points = tables["points"] = points[moved[points["series"]] >= 0]
        points["series"] = moved[points["series"]]
    return bool((moved >= 0).all())


def _begin_anew(series: Rows, sources: Rows, origins: Rows, scalars: Rows) -> None:
    totals, latest = scalars["totals"], series["latest_peak"]
    for name in ("count", "bytes"):
        level = origins[name].sum()
        latest[name] = level
        for prefix in ("", "peak_", "least_", "most_"):
            series[prefix + name] = level
    series["created"] = origins["created"].sum()
    for name in ("first_call", "first_ns"):
        series[name] = sources[name].min()
    for name in ("last_call", "last_ns", "largest"):
        series[name] = sources[name].max()
    series["peak_ns"] = latest["ns"] = totals["now_ns"]
    series["peak_call"] = latest["call"] = totals["calls"]
    for name in ("commands", "launches", "waits"):
        series[f"{name}_at_peak"] = latest[name] = totals[name]
    series["revisited"] = series["revisited_at_peak"] = latest["revisited"] = 0
    latest["least_count_since"] = series["count"]
    # With a new epoch, each origin takes what it holds as its share of the peak.
    series["peak_epoch"] = sources["peak_epoch"].max() + 1
    latest["epoch"] = sources["latest_peak"]["epoch"].max() + 1
    series["has_changed"] = True
