"""No output claims more than was seen: what a clean run covers, and where a stack was cut."""

import json

import game
import pytest
from support import clshim

import clshim as api
from clshim.cli.loading import load_report
from clshim.diagnose.finding import Severity
from clshim.report import html, json_report
from clshim.report.ci import junit, sarif
from clshim.report.coverage import coverage
from clshim.report.summary import TRUNCATED
from clshim.report.text import report as text

RECURSE = "static void dive(int n) { if (n) dive(n - 1); else allocate(64); }\nint main"
RENDERERS = {
    "text": text.render,
    "json": json_report.render,
    "junit": lambda report: junit.render(report, Severity.WARNING),
    "sarif": sarif.render,
    "html": html.render,
    "api": lambda report: (
        repr(trace := api.load(report.model.path)) + "".join(map(str, trace.findings))
    ),
}


def deep():
    return game.traced(("int main", RECURSE), game.adding("dive(200);"))


@pytest.mark.parametrize("output", RENDERERS)
def test_a_clean_verdict_says_what_was_checked_and_what_was_not(output):
    said = RENDERERS[output](load_report(game.traced(*game.CLEAN)))
    assert "Checked: leaks, misused handles, failed calls" in said
    assert "Not checked: kernels" in said
    assert "problems" not in said


def test_leaks_count_as_checked_only_in_a_run_seen_to_exit():
    ended = coverage(load_report(game.traced(game.TERMINATED)).model)
    assert "leaks" in set(ended.not_checked) - set(ended.checked)
    assert coverage(load_report(game.without_calls()).model).checked == ()


def test_a_diff_that_leaves_nothing_says_what_was_not_checked():
    clean = game.traced(*game.CLEAN)
    assert "Not checked: kernels" in clshim("diff", clean, clean).stdout


@pytest.mark.parametrize("output", [name for name in RENDERERS if name != "json"])
def test_a_stack_that_was_cut_says_so(output):
    assert TRUNCATED in RENDERERS[output](load_report(deep()))
    assert TRUNCATED not in RENDERERS[output](load_report(game.traced()))


def test_only_the_stack_that_was_cut_is_marked():
    report = load_report(deep())
    stacks = json.loads(json_report.render(report))["findings"][0]["stacks"]
    assert [(each["count"], each["truncated"]) for each in stacks] == [
        (5, False),
        (3, False),
        (1, True),
    ]
    assert [each.truncated for each in api.load(deep()).findings[0].stacks] == [False, False, True]
    assert [line.text for line in text.report_lines(report, whole=True)].count(TRUNCATED) == 1
    lines = clshim("export", deep(), "--format", "folded").stdout.splitlines()
    assert {"dive" in line for line in lines if line.startswith(TRUNCATED)} == {True}
