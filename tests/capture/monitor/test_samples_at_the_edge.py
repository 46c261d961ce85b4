"""Samples of host memory that are very many, damaged, or the only sign of how a run ended."""

import os
import signal
import time

import pytest
from support import alarms, kinds, process_state, report_of, wait_until

from clshim.trace.format import memory
from clshim.trace.format.run import read_run, write_run
from clshim.trace.storage import Folder


def test_more_samples_than_are_kept_are_thinned_and_not_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MAX_ROWS", 100)
    monkeypatch.setattr(memory, "ROWS_PER_READ", 256)
    rows = [(time, 5000 if time == 333 else time) for time in range(1000)]
    (tmp_path / "1-0.memory").write_bytes(b"".join(memory.pack_row(*row) for row in rows))
    samples, damaged = memory.read_memory(Folder(tmp_path), "1-0.memory")
    assert not damaged
    assert len(samples) < 120
    assert {rows[0], rows[333], rows[-1]} <= set(samples.tolist())


def test_damaged_samples_leave_the_leak_verdict(trace, build):
    traced = trace(build("capture/process_tree.c"))
    next(traced.path.glob("*.calls")).with_suffix(".memory").write_bytes(b"rubbish" * 9)
    assert sorted(kinds(traced.report)) == ["incomplete", "leak"]
    assert "not judged" not in str(traced.report)


@pytest.mark.parametrize(("mebibytes", "is_suspected"), [(1000, True), (100, False)])
def test_a_kill_that_takes_the_launcher_too(session, mebibytes, is_suspected):
    traced = session("--no-report")
    traced.clshim.kill()
    traced.clshim.wait()
    os.kill(traced.pid, signal.SIGKILL)
    traced.finish()
    wait_until(lambda: process_state(traced.pid) == "Z")
    write_run(traced.path, read_run(Folder(traced.path))._replace(machine_memory_bytes=1 << 30))
    sample = memory.pack_row(time.monotonic_ns(), mebibytes << 20)
    (traced.path / f"{traced.pid}-0.memory").write_bytes(sample)
    (finding,) = [each for each in alarms(report_of(traced.path)) if each["kind"] == "incomplete"]
    assert ("out-of-memory killer" in (finding["inference"] or "")) == is_suspected
