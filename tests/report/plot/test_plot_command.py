import shutil

import pytest
from support import clshim


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a $b.pdf", b"%PDF")]
)
def test_the_ending_chooses_the_format(eventful, tmp_path, name, start):
    result = clshim("plot", eventful.model.path, "-o", tmp_path / name)
    assert (result.returncode, result.stderr) == (0, f"clshim: wrote {tmp_path / name}\n")
    assert (tmp_path / name).read_bytes().startswith(start)


def test_it_draws_the_newest_trace_beside_it(empty, tmp_path):
    shutil.copytree(empty.model.path, tmp_path / "app.clshim")
    assert clshim("plot", cwd=tmp_path).returncode == 0
    assert (tmp_path / "app.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["-o", "a.jpg"], ".png, .svg, .pdf"),
        (["-o", "missing/a.png"], "cannot write missing/a.png"),
    ],
)
def test_a_bad_output_gets_one_line(empty, tmp_path, arguments, said):
    result = clshim("plot", empty.model.path, *arguments, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert said in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_bad_trace_leaves_an_earlier_figure_alone(tmp_path):
    (tmp_path / "a.png").write_text("earlier")
    result = clshim("plot", "nothing", "-o", "a.png", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert (tmp_path / "a.png").read_text() == "earlier"
