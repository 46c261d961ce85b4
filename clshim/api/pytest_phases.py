"""Runs a test's setup, call and teardown through pytest's public hooks, and logs no report."""

from bdb import BdbQuit
from collections.abc import Callable
from functools import partial
from typing import Literal

import pytest


def run_phases(item: pytest.Item, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
    hooks = item.ihook
    reports = [_run(item, "setup", hooks.pytest_runtest_setup)]
    if reports[0].passed and not item.config.getoption("setuponly", False):
        reports.append(_run(item, "call", hooks.pytest_runtest_call))
    if item.session.shouldfail or item.session.shouldstop:
        nextitem = None  # tears down the wider fixtures too
    teardown = partial(hooks.pytest_runtest_teardown, nextitem=nextitem)
    reports.append(_run(item, "teardown", teardown))
    getattr(item, "funcargs", {}).clear()  # or the fixtures' values would outlive the test
    return reports


def _run(
    item: pytest.Item, when: Literal["setup", "call", "teardown"], hook: Callable[..., None]
) -> pytest.TestReport:
    ends_the_session: tuple[type[BaseException], ...] = (pytest.exit.Exception,)
    if not item.config.getoption("usepdb", False):
        ends_the_session += (KeyboardInterrupt,)
    call = pytest.CallInfo.from_call(partial(hook, item=item), when, reraise=ends_the_session)
    report: pytest.TestReport = item.ihook.pytest_runtest_makereport(item=item, call=call)
    if report.failed and call.excinfo and not call.excinfo.errisinstance(BdbQuit):
        item.ihook.pytest_exception_interact(node=item, call=call, report=report)  # for --pdb
    return report
