import pytest
from support import line_of

from clshim.diagnose.finding import Severity


@pytest.mark.parametrize("name", ["never_waits", "waits_too_seldom"])
def test_a_pile_is_found(scenario, name):
    (found,) = scenario("backlog", name)
    assert (found.kind, found.severity) == ("backlog", Severity.WARNING)
    assert (found.count, found.bytes) == (64, 256 << 20)
    assert (found.call, found.site.line) == (
        "clEnqueueNDRangeKernel",
        line_of("diagnose/trends/backlog.c"),
    )
    assert [(each.role, each.count) for each in found.stacks] == [("enqueued", 64), ("created", 64)]


@pytest.mark.parametrize(
    "name",
    [
        "waits_regularly",
        "few_buffers",
        "small_buffers",
        "waits_for_an_earlier_event",
        "tiles_of_its_own_array",
        "inputs_exist_already",
    ],
)
def test_a_correct_program_is_silent(scenario, name):
    assert scenario("backlog", name) == []


def test_new_inputs_on_top_of_pending_ones_are_a_pile(scenario):
    (found,) = scenario("backlog", "inputs_keep_coming")
    assert (found.kind, found.count) == ("backlog", 64)


def test_a_device_that_keeps_up_makes_it_a_note(scenario):
    (found,) = scenario("backlog", "device_keeps_up")
    assert (found.kind, found.severity) == ("backlog", Severity.NOTE)
