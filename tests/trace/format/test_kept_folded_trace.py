"""A folded trace and its pack, as this release wrote them, must open for ever.

It is tests/programs/model/server.c, asked for: cache 5, leak 2, churn 20000, mark before, leak 3,
event 4, fail 1, evict 5, mark after, churn 60000, leak 1, churn 3000.
"""

import json

import pytest
from support import ROOT, alarms, clshim

from clshim.model.model import Model
from clshim.model.totals import total_calls

FOLDER = ROOT / "tests" / "trace" / "format-2-folded"
pytestmark = pytest.mark.parametrize(
    "path", [FOLDER, FOLDER.with_suffix(".zst")], ids=["folder", "pack"]
)


def report_on(path, *options):
    return json.loads(clshim("report", path, "--format=json", *options).stdout)


def found(report):
    return [(each["kind"], each["count"], each["site"]["line"]) for each in alarms(report)]


def test_most_of_its_calls_are_in_the_checkpoint(path):
    model = Model(path).replay()
    assert 150_000 < model.processes[0].folded_calls < total_calls(model) == 166_028


def test_the_whole_run_has_exact_counts(path):
    report = report_on(path)
    assert found(report) == [("leak", 6, 10), ("leak", 4, 24), ("failed-call", 1, 30)]
    assert alarms(report)[0]["bytes"] == 6 * 4096
    assert report["objects"]["mem"]["created"] == 83_011


def test_a_window_between_folded_marks_is_exact(path):
    report = report_on(path, "--since=before", "--until=after")
    assert found(report) == [("leak", 3, 10), ("leak", 4, 24), ("failed-call", 1, 30)]
