"""A duration that was not measured says so wherever it is shown."""

import json
from collections import defaultdict
from itertools import pairwise

import pytest
from support import clshim

import clshim as api
from clshim.model.model import Model
from clshim.model.totals import function_totals
from clshim.query.selection import Selection, choose
from clshim.report.call_text import ESTIMATE_LEGEND, CallText
from clshim.report.export.perfetto_slices import CallSlices, escape


@pytest.fixture(scope="module")
def tight_loop(build, trace):
    return trace(build("api_loop.c"), "churn", "3000").path


@pytest.fixture(scope="module")
def estimated(tight_loop):
    """The API's rows of those calls."""
    calls = api.load(tight_loop).calls
    rows = calls[calls["estimated"]]
    assert len(rows) and set(rows["function"]) <= {"clCreateBuffer", "clReleaseMemObject"}
    return rows


def test_listings_mark_them(tight_loop, estimated):
    *lines, legend = clshim("calls", tight_loop).stdout.splitlines()
    marked = [line for line in lines if " ~" in line]
    assert len(marked) == len(estimated) and legend == ESTIMATE_LEGEND
    name = next(word for word in marked[0].split() if word.startswith("mem#"))
    history = clshim("history", tight_loop, name).stdout
    assert " ~" in history and ESTIMATE_LEGEND in history
    assert "~" not in clshim("calls", tight_loop, "--function", "clBuildProgram").stdout


@pytest.mark.parametrize("by", ["function", "site"])
def test_summaries_mark_them(tight_loop, estimated, by):
    lines = clshim("calls", tight_loop, "--summary", "--by", by).stdout.splitlines()
    marked = {line.split()[0] for line in lines if " ~" in line}
    assert marked - {"total"} == set(estimated["function"]) and ESTIMATE_LEGEND in lines


def test_tallies_count_them(tight_loop, estimated):
    model = Model(tight_loop).replay()
    assert sum(each.estimated for each in function_totals(model).values()) == len(estimated)
    assert model.processes[0].stack_tallies.estimated.sum() == len(estimated)


def test_folded_stacks_and_the_page_mark_them(tight_loop, estimated):
    lines = clshim("export", tight_loop, "--format", "folded", "--weight", "time").stdout
    amounts = [int(line.split()[-1]) for line in lines.splitlines() if "(estimated) " in line]
    assert sum(amounts) == estimated["duration_ns"].sum()
    page = clshim("report", tight_loop, "--format", "html").stdout
    assert ">~" in page and ESTIMATE_LEGEND in page


def test_perfetto_marks_them_and_keeps_them_apart_across_batches(tight_loop, estimated):
    model = Model(tight_loop)
    slices, text = CallSlices(CallText(model.processes[0], escape), 1), b""
    for chosen in choose(model, Selection(), None):
        chosen.batch.duration_ns[chosen.batch.is_estimated] += 10_000
        for first in range(0, len(chosen.rows), 501):
            text += b"".join(slices.of(chosen.batch, chosen.rows[first : first + 501]))
    events = json.loads(b"[%s]" % (text + b"".join(slices.rest())).rstrip(b",\n"))
    assert sum(event["args"].get("estimated", 0) for event in events) == len(estimated)
    threads = defaultdict(list)
    for event in events:
        threads[event["tid"]].append((round(event["ts"] * 1000), round(event["dur"] * 1000)))
    for own in threads.values():
        assert all(sum(one) <= other[0] for one, other in pairwise(sorted(own)))
