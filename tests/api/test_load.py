import dataclasses
import pickle
import shutil

import pandas
import pytest
import support

import clshim

SOURCE = "cases/event_overwritten_in_loop.c"


@pytest.fixture(scope="module")
def leaky(trace, build):
    return trace(build(SOURCE))


def within(ours, theirs):
    """Whether JSON data holds all that a dataclass's data does."""
    if isinstance(ours, dict):
        return all(within(ours[key], theirs[key]) for key in ours if not key.startswith("_"))
    if isinstance(ours, tuple | list):
        return len(ours) == len(theirs) and all(map(within, ours, theirs))
    return ours == theirs


def test_findings_are_those_of_the_json_report(leaky):
    findings = clshim.load(leaky.path).findings
    assert findings[0].kind == "leak"
    assert within([dataclasses.asdict(each) for each in findings], leaky.report["findings"])


def test_a_finding_is_a_readable_value(leaky):
    finding = clshim.load(leaky.path).findings[0]
    assert f"event_overwritten_in_loop.c:{support.line_of(SOURCE)}" in str(finding)
    assert {finding} == {pickle.loads(pickle.dumps(finding))}
    with pytest.raises(dataclasses.FrozenInstanceError):
        finding.count = 0


def test_the_tables_agree_with_the_report(leaky):
    trace = clshim.load(leaky.path)
    objects, calls = pandas.DataFrame(trace.objects), pandas.DataFrame(trace.calls)
    created = {name: each["created"] for name, each in leaky.report["objects"].items()}
    assert objects.type.value_counts().to_dict() == {k: n for k, n in created.items() if n}
    assert objects.created_ns.is_monotonic_increasing
    assert len(calls) == leaky.report["processes"][0]["calls"]

    leaked = objects[objects.references > 0]
    assert len(leaked) == trace.findings[0].count
    assert set(leaked.line) == {support.line_of(SOURCE)}
    assert set(leaked.released_ns) == {-1}
    launches = calls[calls.function == "clEnqueueNDRangeKernel"]
    assert set(launches.site) == set(leaked.site)
    assert set(launches.kernel) == set(objects[objects.type == "kernel"].kernel) != {""}


def test_a_failed_call_has_its_errors_name(trace, build):
    calls = clshim.load(trace(build("cases/size_overflows_int.c")).path).calls
    assert set(calls["error"]) == {"", "CL_INVALID_BUFFER_SIZE"}


def test_a_pack_reads_like_its_folder_from_any_working_folder(leaky, tmp_path, monkeypatch):
    support.clshim("pack", leaky.path, "-o", tmp_path / "pack")
    monkeypatch.chdir(tmp_path)
    packed, folder = clshim.load("pack"), clshim.load(leaky.path)
    monkeypatch.chdir("/")
    assert packed.findings == folder.findings
    assert packed.calls.tolist() == folder.calls.tolist()


def test_the_plot_shows_in_a_notebook(leaky):
    figure = clshim.load(leaky.path).plot()
    assert figure.axes
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_trace_without_calls_has_empty_tables(trace):
    empty = clshim.load(trace("true").path)
    assert [finding.kind for finding in empty.findings] == ["no-calls"]
    assert pandas.DataFrame(empty.calls).empty
    assert "released_ns" in pandas.DataFrame(empty.objects)


@pytest.mark.parametrize("path", ["missing", ".", "", "a\0b", "x" * 5000, "/dev/null", __file__])
def test_a_bad_path_is_refused(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(clshim.ClshimError):
        clshim.load(path)


def test_a_trace_that_has_gone_is_refused(leaky, tmp_path):
    trace = clshim.load(shutil.copytree(leaky.path, tmp_path / "copy"))
    shutil.rmtree(tmp_path / "copy")
    with pytest.raises(clshim.ClshimError, match="cannot read"):
        len(trace.calls)


def test_every_public_name_can_be_had():
    assert [getattr(clshim, name).__name__ for name in dir(clshim)] == clshim.__all__
    assert not hasattr(clshim, "lode")
