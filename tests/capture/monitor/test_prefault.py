import os

import pytest

from clshim.capture.monitor.prefault import LEAST_FILE_BYTES, STEP_BYTES, Prefaulter


@pytest.fixture
def prefaulter(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    return Prefaulter()


def test_it_works_through_a_long_file_in_turns(prefaulter, tmp_path):
    file = tmp_path / "long.calls"
    file.write_bytes(bytes(LEAST_FILE_BYTES + 6 * STEP_BYTES))
    assert prefaulter.prepare([file]) == 0
    assert prefaulter.prepare([file]) > 0


def test_short_and_missing_files_never_wake_it(prefaulter, tmp_path):
    short = tmp_path / "short.calls"
    short.write_bytes(bytes(LEAST_FILE_BYTES))
    assert prefaulter.prepare([short, tmp_path / "deleted.calls"]) == float("inf")
