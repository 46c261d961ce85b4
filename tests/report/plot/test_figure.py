"""The post-mortem figure: what it shows, and that all of it can be read."""

import io
import itertools
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.text import Text
from support import ROOT, run

from clshim.cli.loading import load_report
from clshim.diagnose.finding import Subject
from clshim.report.plot import figure, palette, save
from clshim.report.plot.choice import choose_panels
from clshim.report.plot.drawing import lone_panel
from clshim.report.plot.host import host_panel
from clshim.report.plot.panel import narrow_layout
from clshim.report.plot.scene import Entry, Scene
from clshim.report.summary import outcome

MIB = 1 << 20
pytestmark = pytest.mark.filterwarnings("error")  # such as for a glyph that the font lacks


def panels(drawing):
    return {axes.get_label(): axes for axes in drawing.axes}


def texts(drawing):
    return [text for text in drawing.findobj(Text) if text.get_visible() and text.get_text()]


def words(drawing):
    return " ".join(text.get_text() for text in texts(drawing))


def area(axes, label):
    (patch,) = (each for each in axes.patches if each.get_label() == label)
    return patch


def top_of(patch):
    return patch.get_xy()[:, 1].max()


def assert_legible(drawing):
    canvas = FigureCanvasAgg(drawing)
    canvas.draw()
    boxes = [(text, text.get_window_extent(canvas.get_renderer())) for text in texts(drawing)]
    for text, box in boxes:
        assert drawing.bbox.contains(*box.min) and drawing.bbox.contains(*box.max), text
    for (one, its_box), (other, box) in itertools.combinations(boxes, 2):
        assert not its_box.padded(-0.5).overlaps(box.padded(-0.5)), (one, other)


@pytest.mark.parametrize(
    ("name", "titles", "said"),
    [
        ("event_overwritten_in_loop", ["Live objects", "Lifetimes"], "499 of 500 events leaked"),
        ("sub_buffer_pins_parent", ["Live memory", "Live objects", "Lifetimes"], "96 MiB leaked"),
        ("map_never_unmapped", ["Live objects"], "40 mappings never unmapped"),
        ("commands_pile_up", ["Live memory"], "192 MiB released, but still queued"),
        ("cache_freed_at_exit", ["Live memory", "Live objects", "Lifetimes"], "64 MiB piled up"),
        ("size_overflows_int", ["Size against limit"], "2.72 GiB if it overflowed"),
        ("wrapper_over_release", ["The object's life"], "released again"),
        ("runtime_keeps_work_items", ["Host memory"], "per work-item of iota"),
        ("iterations_slow_down", ["Live objects", "Time per iteration"], "with the leak of events"),
        ("buffer_over_limit", ["Size against limit"], "it takes 3 pieces"),
        ("dies_after_many_calls", ["Live memory", "Live objects"], "died in clCreateBuffer"),
        ("svm_over_smaller_device", ["Size against limit"], "128 MiB limit of device 2"),
    ],
)
def test_each_fault_has_its_picture(case, name, titles, said):
    drawing = figure(case(name))
    assert list(panels(drawing))[: len(titles)] == titles
    assert outcome(case(name)) in words(drawing)
    assert said in words(drawing)
    assert_legible(drawing)


@pytest.mark.parametrize("name", ["eventful", "clean", "empty", "cut", "several", "many_sites"])
def test_no_label_overlaps_another_or_is_clipped(request, name):
    assert_legible(figure(request.getfixturevalue(name)))


def test_panels_with_nothing_to_say_are_left_out(case, empty):
    assert "Live memory" not in panels(figure(case("event_overwritten_in_loop")))
    assert list(panels(figure(case("buffer_over_limit")))) == ["Size against limit"]
    assert not panels(figure(empty))
    assert "No OpenCL call was seen" in words(figure(empty))


def test_a_leak_is_as_tall_as_the_memory_that_it_keeps_alive(case, several):
    once = panels(figure(case("sub_buffer_pins_parent")))["Live memory"]
    assert top_of(area(once, "96 MiB leaked")) == 96 * MIB
    assert top_of(area(panels(figure(several))["Live memory"], "288 MiB leaked")) == 288 * MIB


def test_the_leaked_share_leaves_out_what_the_same_line_released(case):
    axes = panels(figure(case("event_overwritten_in_loop")))["Live objects"]
    assert top_of(area(axes, "499 events leaked")) == 499


def test_a_peak_of_one_call_survives_thinning(clean):
    drawing = figure(clean)
    assert top_of(area(panels(drawing)["Live memory"], "all")) == 64 * MIB
    assert "64 MiB at the peak" in words(drawing)


def test_work_after_the_drivers_start_up_is_no_sliver(case):
    axes = panels(figure(case("map_never_unmapped")))["Live objects"]
    x, y = area(axes, "40 mappings never unmapped").get_xy()[1:-1].T
    assert x[y == 40].min() - x[y > 0].min() > 0.2


def test_leaked_objects_run_off_the_end_and_released_ones_do_not(build, trace):
    demo = load_report(
        trace(build(ROOT / "scripts" / "leaky.c", "-UCL_TARGET_OPENCL_VERSION")).path
    )
    lines = panels(figure(demo))["Lifetimes"].collections[0]
    ends = zip(lines.get_colors(), lines.get_segments(), strict=True)
    fates = {(to_hex(colour), bool(segment[1, 0] > 1)) for colour, segment in ends}
    assert fates == {(palette.FINDINGS[0], True), (palette.BLAMELESS, False)}


def test_a_finding_keeps_its_colour_in_every_panel(eventful):
    shown = panels(figure(eventful))
    colours = [
        area(shown["Live memory"], "640 MiB leaked").get_facecolor(),
        area(shown["Live objects"], "10 memory objects leaked").get_facecolor(),
        shown["Lifetimes"].collections[0].get_colors()[0],
        shown["Worst sites"].patches[0].get_facecolor(),
    ]
    assert len(set(map(to_hex, colours))) == 1
    assert area(shown["Live objects"], "200 events leaked").get_facecolor() != colours[0]


def test_a_near_limit_marks_and_failures_are_shown(eventful, clean):
    said = words(figure(eventful))
    for label in ("device memory: 1 GiB", "1: allocation failed", "Time spent rebuilding"):
        assert label in said
    assert "warm up" in [text.get_text() for text in texts(figure(eventful))]
    assert "device memory" not in words(figure(clean))


def test_nothing_is_drawn_past_the_cut(cut):
    drawing = figure(cut)
    assert "recording ends" in words(drawing)
    assert area(panels(drawing)["Live objects"], "all").get_xy()[:, 0].max() < 0.99


def test_host_memory_is_not_drawn_after_its_process_has_ended(several):
    scene, first = Scene(several), several.model.processes[0]
    subject = Subject(first.number)
    entry = Entry(1, replace(several.findings[0], subjects=[subject]), palette.OTHER, [])
    (axes,) = lone_panel(scene, host_panel(scene, entry)).axes
    x, y = area(axes, "host memory").get_xy().T
    assert x[y > 0].max() == pytest.approx(scene.clock.position(first.end_ns), abs=0.01)


@pytest.mark.parametrize("name", ["size_overflows_int", "wrapper_over_release", None])
def test_the_narrow_panels_are_legible_too(case, eventful, name):
    scene = Scene(case(name) if name else eventful)
    for panel in choose_panels(scene, with_context=True):
        assert_legible(lone_panel(scene, panel, narrow_layout(panel)))


def test_hostile_names_stay_text(eventful):
    drawing, svg = figure(eventful), io.BytesIO()
    save(drawing, svg, "svg")
    said = "".join(ElementTree.fromstring(svg.getvalue()).itertext())
    for name in ("$x^$", "</script><script>", r"a\xffb\x1b[1m", r"\u65e5", "<img src=x"):
        assert name in said


def test_the_users_settings_neither_matter_nor_change(case):
    report = case("event_overwritten_in_loop")
    usual, styled = io.BytesIO(), io.BytesIO()
    save(figure(report), usual, "svg")
    settings = {"font.size": 30, "text.usetex": True, "axes.facecolor": "black"}
    with matplotlib.rc_context(settings):
        save(figure(report), styled, "svg")
        assert {name: matplotlib.rcParams[name] for name in settings} == settings
    assert styled.getvalue() == usual.getvalue()


def test_it_shows_in_a_notebook_without_pyplot(clean):
    script = (
        "import sys, pathlib\n"
        "from clshim.cli.loading import load_report\n"
        "from clshim.report.plot import figure\n"
        "png = figure(load_report(pathlib.Path(sys.argv[1])))._repr_png_()\n"
        "print(png[1:4], 'matplotlib.pyplot' in sys.modules)"
    )
    result = run(sys.executable, "-c", script, clean.model.path, env={"MPLBACKEND": "TkAgg"})
    assert result.stdout == "b'PNG' False\n", result.stderr
