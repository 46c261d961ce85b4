import game
from junitparser import JUnitXml
from support import clshim


def suite_of(trace, tmp_path, *flags):
    assert clshim("report", trace, "-o", tmp_path / "junit.xml", *flags).returncode == 0
    (suite,) = JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    stated = suite.tests, suite.failures, suite.skipped
    suite.update_statistics()
    assert stated == (suite.tests, suite.failures, suite.skipped)
    return suite


def test_each_finding_is_a_failed_case_with_its_text(tmp_path):
    buffers, event = suite_of(game.traced(), tmp_path)
    assert buffers.name.startswith("leak mem in allocate at game.c")
    assert "return clCreateBuffer(" in buffers.result[0].text
    assert event.result[0].message.startswith("1 event")


def test_cases_follow_the_gate(tmp_path):
    (tmp_path / "known").write_text("leak:allocate")
    flags = ["--fail-on", "error", "--suppressions", tmp_path / "known"]
    suite = suite_of(game.traced(), tmp_path, *flags)
    assert (suite.failures, suite.skipped) == (0, 1)
    assert suite_of(game.without_calls(), tmp_path, *flags).failures == 1


def test_a_clean_run_is_one_passing_case(tmp_path):
    (case,) = suite_of(game.traced(*game.CLEAN), tmp_path)
    assert case.is_passed


def test_control_characters_and_markup_stay_text(tmp_path):
    case, _ = suite_of(game.with_odd_names(), tmp_path)
    assert r"a b<&>\x1b#\xff.c" in case.name
    assert r"\x1b[31m]]>" in case.result[0].text
