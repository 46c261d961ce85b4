import pytest
from support import line_of

from clshim.diagnose.finding import Severity

PER_ITEM = 64 << 10
MIB = 1 << 20


@pytest.fixture
def keeping(faulty_driver):
    return faulty_driver | {"KEEP_PER_WORK_ITEM": PER_ITEM}


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("two_kernels", "heavy"), ("passes_of_many_sizes", "mark"), ("one_pass", "mark")],
)
def test_memory_kept_per_work_item(scenario, keeping, name, kernel):
    (found,) = scenario("host_growth", name, env=keeping)
    assert (found.kind, found.severity) == ("host-growth", Severity.WARNING)
    details = found.details
    assert (details["kernel"], details["comes_back"]) == (kernel, False)
    assert details["bytes_per_work_item"] == pytest.approx(PER_ITEM, rel=0.25)
    room = details["global_size_that_fits"] * details["bytes_per_work_item"]
    assert room == pytest.approx(details["machine_memory_bytes"], rel=0.2)


def test_passes_too_few_for_a_trend_are_added_up(scenario, keeping):
    (found,) = scenario("host_growth", "three_passes", env=keeping)
    assert found.bytes == pytest.approx(3 * 1024 * PER_ITEM, rel=0.3)


@pytest.mark.parametrize("name", ["killed_half_way", "killed_beside_a_large_buffer"])
def test_a_launch_that_is_killed_half_way_gives_a_lower_bound(scenario, keeping, name):
    crash, found = scenario("host_growth", name, env=keeping)
    assert (found.details["kernel"], found.details["is_lower_bound"]) == ("mark", True)
    assert PER_ITEM / 8 < found.details["bytes_per_work_item"] < PER_ITEM
    assert "at least" in found.message
    assert any(found.message in sentence for sentence in crash.evidence)


def test_memory_kept_per_call(scenario):
    (found,) = scenario("host_growth", "leaks_without_launches")
    assert (found.kind, found.severity) == ("host-growth", Severity.WARNING)
    assert found.site.line == line_of("diagnose/trends/host_growth.c")
    assert found.details["bytes_per_call"] == pytest.approx(MIB / 2, rel=0.25)


def test_work_items_are_not_blamed_where_their_number_does_not_matter(scenario):
    (found,) = scenario("host_growth", "leaks_whatever_the_size")
    assert found.details["bytes_per_call"] == pytest.approx(MIB, rel=0.25)
    assert "bytes_per_work_item" not in found.details


@pytest.mark.parametrize(
    "name",
    [
        "one_off_allocations",
        "plateau",
        "comes_back",
        "touches_a_buffer_lazily",
        "fills_a_buffer_in_one_launch",
    ],
)
def test_a_correct_program_is_silent(scenario, name):
    assert scenario("host_growth", name) == []


def test_a_cold_compiler_is_silent(scenario):
    assert scenario("host_growth", "two_kernels", env={"POCL_KERNEL_CACHE": 0}) == []


def test_leaked_buffers_explain_themselves(scenario):
    assert [finding.kind for finding in scenario("host_growth", "leaks_buffers")] == ["leak"]


@pytest.mark.parametrize("name", ["keeps_its_results", "keeps_mapped_results"])
def test_results_that_are_kept_make_a_note(scenario, name):
    (found,) = scenario("host_growth", name)
    assert (found.kind, found.severity) == ("host-growth", Severity.NOTE)
