import pytest
from support import line_of

from clshim.diagnose.finding import Severity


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
    assert slowdown.site.line == line_of("diagnose/trends/slowdown.c")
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
