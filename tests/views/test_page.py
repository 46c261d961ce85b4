"""The page, in a real browser. The `show` fixture fails on any error, dialog or request."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from clshim.report.html import render
from clshim.report.html.page import MOST_BYTES
from clshim.report.summary import outcome


def table(page, name):
    return page.locator(".table", has=page.get_by_role("heading", name=name))


def column(table, number):
    return table.locator(f"tbody tr:visible td:nth-child({number})").all_inner_texts()


def tab_to(page, locator):
    for _ in range(120):
        page.keyboard.press("Tab")
        if locator.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {locator}")


@pytest.mark.parametrize("name", ["eventful", "clean", "empty", "cut", "several", "many_sites"])
def test_any_trace_gives_its_verdict_and_fits_a_phone(request, show, name):
    report = request.getfixturevalue(name)
    page = show(report, width=360)
    expect(page.locator("h1")).to_have_text(outcome(report))
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")


def test_the_first_screen_has_the_cause_its_line_and_its_picture(show, case):
    finding = show(case("sub_buffer_pins_parent")).locator("#finding-1")
    expect(finding.locator("h3")).to_contain_text("holding 96 MiB")
    expect(finding.locator(".marked").first).to_contain_text("clCreateSubBuffer")
    expect(finding.get_by_alt_text("Live memory")).to_be_in_viewport(ratio=0.9)


def test_what_holds_what(show, case):
    holds = show(case("sub_buffer_pins_parent")).locator("#holds")
    expect(holds).to_contain_text("12 memory objects from process_frame")
    expect(holds).to_contain_text("keep alive 12 released memory objects (96 MiB) from")


def test_only_a_run_seen_whole_is_said_to_leak_nothing(show, clean, cut):
    for report, leaked in ((clean, "nothing"), (cut, "not known")):
        expect(show(report).locator(".facts dd").first).to_have_text(leaked)


def test_processes_and_their_one_device_are_listed(show, several):
    page = show(several)
    assert column(table(page, "Processes"), 1) == ["p1", "p2", "p3"]
    assert column(table(page, "Devices"), 2) == ["CPU"]


def test_a_stack_unfolds_by_keyboard(show, case):
    page = show(case("sub_buffer_pins_parent"))
    stack = page.locator(".stack").first
    expect(stack.locator("ol")).to_be_hidden()
    tab_to(page, stack.locator("summary"))
    page.keyboard.press("Enter")
    expect(stack.locator("li b")).to_have_text(["process_frame", "main"])
    expect(stack.locator("ol")).to_be_visible()


def test_tables_sort_by_value_and_filter_by_keyboard(show, eventful):
    page = show(eventful)
    sites = table(page, "Objects by line")
    tab_to(page, sites.get_by_role("button", name="Most bytes"))
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert column(sites, 5)[-3:] == ["0 B", "128 MiB", "640 MiB"]
    sites.get_by_role("button", name="Created").press("Space")
    assert column(sites, 3) == ["200", "200", "10", "5", "1", "1"]
    sites.get_by_role("searchbox").fill("MEM make_")
    assert column(sites, 5) == ["128 MiB"]
    expect(sites.locator("output")).to_have_text("1 of 6 rows")


def test_the_flame_graph_by_bytes_and_by_count(show, eventful):
    page = show(eventful)
    flame = page.locator(".flame")

    def share(name):
        width = flame.get_by_role("button", name=name).bounding_box()["width"]
        return pytest.approx(width / flame.bounding_box()["width"], abs=0.002)

    assert share("memory objects · 640 MiB") == 1
    expect(flame.get_by_role("button", name="events ·")).to_have_count(0)
    page.get_by_label("By count").check()
    assert share("events · 200 objects") == 200 / 210
    page.get_by_label("At the peak").check()
    expect(page.locator(".readout")).to_have_text("all: 213 objects, 640 MiB (100%)")
    page.get_by_label("Find a function").fill("LEAK_EVENT")
    expect(flame.locator(":not(.unmatched)")).to_contain_text(["leak_event"])


def test_the_flame_graph_zooms_by_keyboard(show, eventful):
    page = show(eventful)
    tab_to(page, page.get_by_label("By bytes"))
    page.keyboard.press("ArrowRight")
    tab_to(page, page.locator(".flame button").first)
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".readout")).to_contain_text("10 objects, 640 MiB (4.76%)")
    expect(page.locator(".flame")).not_to_contain_text("events")
    page.keyboard.press("Escape")
    expect(page.locator(".flame")).to_contain_text("events")


def test_leaked_events_are_shown_by_count_at_once(show, case):
    page = show(case("event_overwritten_in_loop"))
    expect(page.get_by_label("By count")).to_be_checked()
    expect(page.locator(".flame")).to_contain_text("events · 499 objects")


def test_hostile_names_stay_text(show, eventful):
    page = show(eventful)
    marks = column(table(page, "Marks"), 1)
    assert marks[2:6] == ["$x^$", "</script><script>alert(1)</script>", "日本語", r"a\xffb\x1b[1m"]
    assert "</script><script>" in page.title()
    for part in ("#finding-1 .where", ".flame", "#holds", "#sites"):
        expect(page.locator(part)).to_contain_text(r"<img src=x onerror=alert(1)> \x1b[2J")
    expect(page.locator("script")).to_have_count(2)
    expect(page.locator("img:not([src^='data:image/svg'])")).to_have_count(0)


def test_the_page_sheds_detail_to_stay_small(many_sites):
    deep = [
        replace(finding, stacks=[replace(stack, frames=stack.frames * 40)] * 30)
        for finding in many_sites.findings
        for stack in finding.stacks[:1]
    ]
    page = render(replace(many_sites, findings=deep))
    assert len(page.encode()) < MOST_BYTES
    assert "Left out to keep this page small" in page
