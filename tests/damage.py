"""Damaging traces, and judging what clshim makes of them.

For a long run, set CLSHIM_FUZZ_EXAMPLES.
"""

import contextlib
import io
import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis import strategies as st

from clshim.cli.main import main

KEPT = Path(__file__).with_name("trace") / "format-1"
OTHER_COMMANDS = [
    "report TRACE",
    "report TRACE --format html",
    "report TRACE --format sarif",
    "report TRACE --format junit",
    "calls TRACE",
    "calls TRACE --summary",
    "history TRACE mem#3",
    "diff KEPT TRACE",
    "export TRACE --format perfetto -o OUTPUT",
    "export TRACE --format csv -o OUTPUT",
    "export TRACE --format folded -o OUTPUT",
    "pack TRACE -o OUTPUT",
]

EXAMPLES = int(os.environ.get("CLSHIM_FUZZ_EXAMPLES", 100))
fuzz = settings(max_examples=EXAMPLES)
MARKS = [
    pytest.mark.slow,
    pytest.mark.timeout(120 + EXAMPLES),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def command(line, trace):
    """Its standard output, or None after a clear refusal. Anything else fails the test."""
    paths = {"TRACE": trace, "KEPT": KEPT, "OUTPUT": trace.with_name("output")}
    output, errors = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        status = main([str(paths.get(word, word)) for word in line.split()])
    if status == 0:
        return output.buffer.getvalue()
    [refusal] = errors.getvalue().splitlines()
    assert status == 2
    assert "MemoryError" not in refusal
    return None


@contextlib.contextmanager
def written_over(files, content):
    """A pack of these bytes, or a folder where these files replace the sound ones."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace")
        if isinstance(content, bytes):
            trace.write_bytes(content)
        else:
            trace.mkdir()
            for name, data in (files | content).items():
                if data is not None:
                    (trace / name).write_bytes(data)
        yield trace


def report_on(trace):
    output = command("report TRACE --format json", trace)
    return output and json.loads(output, parse_constant=pytest.fail)


def assert_honest(report, sound):
    """Refused, or marked incomplete with no fault invented, or just as if there were no damage."""
    if report is None:
        return
    faults = [each for each in report["findings"] if each["kind"] != "incomplete"]
    if len(faults) < len(report["findings"]):
        found = [(each["kind"], each["count"], each["bytes"]) for each in faults]
        assert found in ([], [("leak", 1, 3072)])
    else:
        assert all(report[key] == sound[key] for key in ("objects", "peak_bytes", "findings"))
        assert report["processes"][0]["calls"] == sound["processes"][0]["calls"]


class Damage(NamedTuple):
    how: str
    at: int
    length: int
    flips: list[tuple[int, int]]

    def to(self, data):
        before, rest = data[: self.at], data[self.at :]
        changed = bytearray(data)
        for at, bits in self.flips:
            changed[at] ^= bits
        return {
            "cut": before,
            "changed": bytes(changed),
            "wiped": before + rest[self.length :].rjust(len(rest), b"\0"),
            "dropped": before + rest[1:],
        }[self.how]


def damage_at(positions):
    return st.builds(
        Damage,
        st.sampled_from(["cut", "changed", "wiped", "dropped"]),
        positions,
        st.sampled_from([1, 8, 48, 96, 512, 4096]),
        st.lists(st.tuples(positions, st.integers(1, 255)), min_size=1, max_size=4),
    )


def anywhere_in(data):
    return st.integers(0, len(data) - 1)


def assert_survives(trace, other):
    report = report_on(trace)
    assert report is None or report["schema"] == 1
    command(other, trace)
