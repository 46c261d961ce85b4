import functools
import shutil
import tomllib

import pytest
from playwright.sync_api import sync_playwright
from support import PROGRAMS

from clshim.cli.loading import load_report
from clshim.report.html import render
from clshim.trace.format.layout import lib

CASES = tomllib.loads((PROGRAMS / "cases" / "expected.toml").read_text())
HOSTILE = ["warm up", "W" * 300, "$x^$", "</script><script>alert(1)</script>", "日本語"]
HOSTILE += ["a\udcffb\x1b[1m", *(f"e{number}" for number in range(8))]


@pytest.fixture(scope="session")
def case(build, trace, faulty_driver):
    """case(name) is the Report of one of the shared faulty programs."""

    @functools.cache
    def report_of_case(name):
        env = CASES[name].get("env", {}) | (faulty_driver if CASES[name].get("faulty") else {})
        return load_report(trace(build(f"cases/{CASES[name]['source']}"), env=env).path)

    return report_of_case


@pytest.fixture(scope="session")
def eventful(build, trace):
    program = build("report/eventful.c")
    return load_report(trace(program, *HOSTILE, env={"POCL_MEMORY_LIMIT": 1}).path)


@pytest.fixture(scope="session")
def clean(build, trace):
    return load_report(trace(build("report/brief_peak.c")).path)


@pytest.fixture(scope="session")
def empty(trace):
    return load_report(trace("true").path)


@pytest.fixture(scope="session")
def cut(clean, tmp_path_factory):
    copy = shutil.copytree(clean.model.path, tmp_path_factory.mktemp("cut") / "cut.clshim")
    (calls,) = copy.glob("*.calls")
    calls.write_bytes(calls.read_bytes()[: -lib.TOKEN_ROOM + 100])
    return load_report(copy)


@pytest.fixture(scope="session")
def several(build, trace):
    program = build("cases/sub_buffer_pins_parent.c")
    return load_report(trace("sh", "-c", '"$0"; "$0"; "$0"; true', program).path)


@pytest.fixture(scope="session")
def many_sites(build, trace, tmp_path_factory):
    """600 leaking lines, in a function whose name is 900 letters long."""
    name, source = "leak_" * 180, tmp_path_factory.mktemp("sites") / "sites.c"
    leak = "for (int i = 0; i < 2; i++) clCreateBuffer(env.context, 0, __LINE__, NULL, NULL);\n"
    source.write_text(
        f'#include "setup.h"\nvoid {name}(struct env env) {{\n{leak * 600}}}\n'
        f"int main(void) {{ {name}(env_open()); }}\n"
    )
    return load_report(trace(build(source, "-O0")).path)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """show(report) opens its page. Afterwards nothing may have gone wrong, or been fetched."""
    file, troubles = tmp_path / "report.html", []
    context = browser.new_context(offline=True)

    def open_page(report, width=1280, scheme="light"):
        file.write_text(render(report), encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, troubles.append)
        page.on("request", lambda it: it.url.startswith(file.as_uri()) or troubles.append(it))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert not troubles
