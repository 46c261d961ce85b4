import json
import resource

import game
import pytest
from support import clshim

from clshim.cli.output import open_output


def refusal(*arguments, **options):
    result = clshim("report", game.traced(), *arguments, **options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    return result.stderr


def test_the_ending_chooses_the_format_unless_one_is_given(tmp_path):
    clshim("report", game.traced(), "-o", tmp_path / "run.1.JSON")
    assert json.loads((tmp_path / "run.1.JSON").read_text())["schema"] == 1
    clshim("report", game.traced(), "-o", tmp_path / "a.json", "--format", "text")
    assert (tmp_path / "a.json").read_text().startswith("1 error")
    assert ".sarif" in refusal("-o", tmp_path / "a.pdf")
    assert "sarif" in refusal("--format", "pdf")


def test_the_newest_trace_here_is_the_default(tmp_path):
    assert clshim("report", cwd=game.traced().parent).stdout.startswith("1 error")
    assert "no trace in this folder" in clshim("report", cwd=tmp_path).stderr


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (file := tmp_path / "a.json").write_text("old")
    assert f"cannot write {file}: File too large" in refusal("-o", file, preexec_fn=limit_files)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(file, "old")]


def test_traces_and_suppressions_are_never_overwritten(tmp_path):
    pack, known = tmp_path / "pack", tmp_path / "known.supp"
    assert clshim("pack", game.traced(), "-o", pack).returncode == 0
    (tmp_path / "cut").write_bytes(pack.read_bytes()[:30])
    for file in (pack, tmp_path / "cut", *game.traced().iterdir()):
        assert "holds a trace" in refusal("-o", file, "--format", "json")
    known.write_text("leak:load_meshes\n")
    assert "would replace" in refusal("-o", known, "--suppressions", known)


def test_a_report_called_run_json_is_no_trace(tmp_path):
    for _ in range(2):
        assert clshim("report", game.traced(), "-o", tmp_path / "run.json").returncode == 0


def test_a_link_and_a_mode_are_kept(tmp_path):
    (file := tmp_path / "file").touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    with open_output(link) as output:
        output.write(b"new")
    assert (link.is_symlink(), file.read_bytes(), file.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_can_be_named(name):
    assert clshim("report", game.traced(), "-o", name).stdout.startswith("1 error")
