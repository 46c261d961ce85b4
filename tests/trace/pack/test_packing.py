import shutil
import subprocess
from pathlib import Path

import pytest
from support import CLSHIM, alarms, clshim, line_of, report_of

from clshim.trace.storage import Folder, open_storage

KEPT = Path(__file__).parent.with_name("format-1")


def pack(trace, output):
    packed = clshim("pack", trace, "-o", output)
    assert (packed.returncode, packed.stderr) == (0, "")
    return output


def essentials(report):
    return {key: report[key] for key in ("processes", "objects", "peak_bytes", "findings")}


@pytest.mark.parametrize("path", [KEPT, KEPT.with_suffix(".zst")], ids=["folder", "pack"])
def test_a_trace_of_format_1_still_opens_whole(path):
    report = report_of(path)
    [process], [leak] = report["processes"], report["findings"]
    assert (process["complete"], process["exit_code"]) == (True, 0)
    assert report["objects"]["mem"] == {"created": 18, "retained": 8, "released": 25}
    assert (leak["kind"], leak["bytes"], leak["site"]["function"]) == ("leak", 3072, "make_buffer")
    assert "clCreateBuffer(env->context" in clshim("report", path).stdout


def test_a_pack_holds_the_very_bytes_of_every_rank(tmp_path):
    for rank in ("rank-0", "rank-1"):
        shutil.copytree(KEPT, tmp_path / "trace" / rank)
    folder = Folder(tmp_path / "trace")
    names = folder.names()
    (folder.path / "private.txt").write_text("no part of the trace")
    packed = open_storage(pack(folder.path, tmp_path / "pack"))
    assert packed.names() == names
    assert all(packed.open(name).read() == (folder.path / name).read_bytes() for name in names)
    assert pack(packed.path, tmp_path / "again").read_bytes() == packed.path.read_bytes()


def test_names_that_were_never_saved_are_filled_in(build, trace, tmp_path):
    program = shutil.copy(build("trace/one_of_each.c"), tmp_path)
    traced = trace(program)
    expected = essentials(traced.report)
    (traced.path / "names.json").unlink()
    packed = pack(traced.path, tmp_path / "pack")
    Path(program).unlink()
    report = report_of(packed)
    assert essentials(report) == expected
    assert report["findings"][0]["stacks"][0]["frames"][1]["line"] == line_of("trace/one_of_each.c")


def test_a_launch_loop_takes_at_most_8_bytes_a_call(build, trace, tmp_path):
    packed = pack(trace(build("api_loop.c"), "launch", "8000").path, tmp_path / "pack")
    [process] = report_of(packed)["processes"]
    assert process["complete"]
    assert packed.stat().st_size <= 8 * process["calls"]


def test_a_program_that_has_yet_to_release_its_objects_packs_as_unfinished(build, tmp_path):
    program = build("trace/waits_while_exiting.c")
    command = [CLSHIM, "trace", "--no-report", "-o", tmp_path / "trace", program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tracing:
        assert tracing.stdout.readline() == b"exiting\n"
        packed = pack(tmp_path / "trace", tmp_path / "pack")
    assert alarms(report_of(tmp_path / "trace")) == []
    report = report_of(packed)
    assert [finding["kind"] for finding in alarms(report)] == ["incomplete"]
    assert report["objects"]["context"] == {"created": 1, "retained": 0, "released": 0}
    assert "damaged" not in report["findings"][0]["message"]


def test_a_pack_is_the_default_trace_where_there_is_no_other(tmp_path):
    shutil.copy(KEPT.with_suffix(".zst"), tmp_path)
    assert "make_buffer" in clshim("report", cwd=tmp_path).stdout


def test_no_trace_is_overwritten(tmp_path):
    trace = shutil.copytree(KEPT, tmp_path / "trace")
    packed = pack(trace, tmp_path / "pack")
    before = {file: file.read_bytes() for file in [packed, *trace.iterdir()]}
    for source, output in [(packed, packed), (trace, trace), (trace, trace / "run.json")]:
        refused = clshim("pack", source, "-o", output)
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert before == {file: file.read_bytes() for file in [packed, *trace.iterdir()]}
