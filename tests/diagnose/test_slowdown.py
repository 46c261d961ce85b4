import numpy as np
import pytest
from support import line_of

from clshim.diagnose.finding import Severity
from clshim.diagnose.steadiness import rises_gradually


@pytest.fixture
def scanning(faulty_driver):
    """A launch stays within a time slice, so that a busy machine leaves some undisturbed."""
    return faulty_driver | {"SCAN_PER_EVENT": 8_000}


@pytest.mark.parametrize(
    ("name", "cause"), [("leaks", "leak"), ("keeps_a_history", "growth"), ("nested", "leak")]
)
def test_a_slowdown_is_tied_to_what_piles_up(scenario, scanning, name, cause):
    findings = scenario("slowdown", name, env=scanning)
    assert sorted(finding.kind for finding in findings) == [cause, "slowdown"]
    pile, slowdown = sorted(findings, key=lambda finding: finding.kind)
    assert slowdown.severity == Severity.WARNING
    assert slowdown.site.line == line_of("trends/slowdown.c")
    assert slowdown.count == 300
    assert slowdown.details["grows_with"]["kind"] == cause
    assert pile.details["slowdown_factor"] == slowdown.details["factor"] >= 1.5


def test_a_loop_that_releases_its_events_is_silent(scenario, scanning):
    assert [each for each in scenario("slowdown", "releases", env=scanning) if each.severity] == []


@pytest.mark.parametrize("name", ["phases", "work_items_grow", "calls_grow", "load_ramps_up"])
def test_a_leak_is_not_blamed_for_other_causes(scenario, name):
    assert [finding.kind for finding in scenario("slowdown", name)] == ["leak"]


def test_with_nothing_piling_up_it_is_at_most_a_note(scenario):
    assert [each for each in scenario("slowdown", "host_work_grows") if each.severity] == []


@pytest.mark.parametrize(
    ("tenths", "is_gradual"),
    [
        ([10, 20, 30, 40, 50, 60, 70, 80, 90, 100], True),
        ([10, 26, 31, 45, 44, 63, 75, 72, 88, 97], True),
        ([10, 32, 45, 55, 63, 71, 78, 84, 90, 95], True),
        ([10, 11, 12, 13, 90, 92, 94, 96, 98, 100], False),
        ([15, 21, 38, 46, 48, 50, 48, 49, 47, 52], False),  # the machine settled at a slower pace
    ],
)
def test_only_a_rise_that_goes_on_is_gradual(tenths, is_gradual):
    assert rises_gradually(np.array([tenths])).tolist() == [is_gradual]
