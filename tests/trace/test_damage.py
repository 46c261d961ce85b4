"""Damaged and forged traces. For a long run, set CLSHIM_FUZZ_EXAMPLES."""

import contextlib
import io
import json
import os
import struct
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clshim.cli.main import main
from clshim.trace.format.layout import dtype_of, lib
from clshim.trace.format.memory import pack_row
from clshim.trace.format.run import read_run, write_run
from clshim.trace.pack.byte_shuffle import toggle_checks
from clshim.trace.storage import Folder

KEPT = Path(__file__).with_name("format-1")
FILES = {file.name: file.read_bytes() for file in sorted(KEPT.iterdir())}
PACK = KEPT.with_suffix(".zst").read_bytes()
[CALLS] = [name for name in FILES if name.endswith(".calls")]
[MEMORY] = [name for name in FILES if name.endswith(".memory")]
HEADER = dtype_of("file_header")
SLOTS = int(np.frombuffer(FILES[CALLS], HEADER, 1)["slot_count"][0])
RECORDS_AT = lib.HEADER_BYTES + SLOTS * lib.SLOT_BYTES
RECORDS = np.frombuffer(FILES[CALLS], "<u8", offset=RECORDS_AT).reshape(-1, 6)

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
pytestmark = [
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
def written(content):
    """A pack of these bytes, or a folder where these files replace the sound ones."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace")
        if isinstance(content, bytes):
            trace.write_bytes(content)
        else:
            trace.mkdir()
            for name, data in (FILES | content).items():
                (trace / name).write_bytes(data)
        yield trace


def report_on(trace):
    output = command("report TRACE --format json", trace)
    return output and json.loads(output, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def sound():
    return report_on(KEPT)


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


calls_positions = st.one_of(
    st.integers(0, 200),
    st.integers(HEADER.fields["tick_ns"][1], lib.HEADER_BYTES + lib.SLOT_BYTES),
    st.integers(RECORDS_AT, len(FILES[CALLS]) - 1),
    st.integers(0, len(RECORDS) - 1).map(lambda record: RECORDS_AT + 48 * record),
)


@fuzz
@given(damage_at(calls_positions), st.sampled_from(OTHER_COMMANDS))
def test_damaged_calls(sound, damage, other):
    with written({CALLS: damage.to(FILES[CALLS])}) as trace:
        assert_honest(report_on(trace), sound)
        command(other, trace)


@pytest.mark.parametrize(
    "name", [name for name in FILES if name != CALLS], ids=lambda name: name.lstrip("0123456789-")
)
@settings(max_examples=EXAMPLES // 4)
@given(st.data())
def test_other_damaged_files(sound, name, data):
    damage = data.draw(damage_at(anywhere_in(FILES[name])))
    with written({name: damage.to(FILES[name])}) as trace:
        assert_honest(report_on(trace), sound)
        command(data.draw(st.sampled_from(OTHER_COMMANDS)), trace)


@fuzz
@given(damage_at(anywhere_in(PACK)), st.sampled_from(OTHER_COMMANDS))
def test_a_damaged_pack(sound, damage, other):
    with written(damage.to(PACK)) as trace:
        assert_honest(report_on(trace), sound)
        command(other, trace)


@pytest.mark.parametrize("threads", [1, 4])
def test_no_wiped_record_goes_unnoticed_or_invents_a_fault(threads):
    data = forge_calls([], [], None, {"slots_used": threads})
    for at in range(RECORDS_AT, len(data), lib.RECORD_BYTES):
        with written({CALLS: Damage("wiped", at, lib.RECORD_BYTES, []).to(data)}) as trace:
            report = report_on(trace)
        assert [finding["kind"] for finding in report["findings"]] == ["incomplete"]


@pytest.mark.parametrize("packed", [False, True])
def test_what_comes_before_a_cut_is_still_read(sound, packed):
    with written(PACK[:-10] if packed else {CALLS: FILES[CALLS][:-500]}) as trace:
        report = report_on(trace)
    assert [finding["kind"] for finding in report["findings"]] == ["incomplete"]
    assert report["processes"][0]["complete"] is False
    assert packed or 0 < report["processes"][0]["calls"] < sound["processes"][0]["calls"]


def test_a_newer_version_is_refused_by_name(capsys):
    newer_run = FILES["run.json"].replace(b'"version": 1', b'"version": 7')
    newer_calls = FILES[CALLS][:8] + b"\7" + FILES[CALLS][9:]
    for content in {"run.json": newer_run}, {CALLS: newer_calls}, PACK[:16] + b"\7" + PACK[17:]:
        with written(content) as trace:
            assert main(["report", str(trace)]) == 2
        assert "format version 7" in capsys.readouterr().err


# From here on the checks are put right, so that any value at all reaches the replay and reports.

EDGES = [0, 1, 2, 255, 2**16, 2**31 - 1, 2**31, 2**32 - 1, 2**62, 2**63 - 1, 2**63, 2**64 - 1]
word = (
    st.sampled_from(EDGES)
    | st.sampled_from(sorted(set(RECORDS[:, 3:].flat))).map(int)
    | st.integers(0, 2**64 - 1)
)
row = st.integers(0, len(RECORDS) - 1)
kind = st.integers(0, 300) | st.integers(lib.RECORD_OPERANDS, lib.NOTE_UNKNOWN_PYTHON + 1)
role = st.integers(0, lib.ROLE_QUERY + 1) | st.integers(lib.ACTION_USE, 255)
edit = st.one_of(  # a record, an offset in it, a width and a value
    st.tuples(row, st.just(0), st.just(2), kind),
    st.tuples(row, st.integers(4, 11), st.just(1), role),
    st.tuples(row, st.sampled_from([4, 8, 12]), st.just(4), word),
    st.tuples(row, st.sampled_from([16, 24, 32, 40]), st.just(8), word),
)
header_values = st.dictionaries(
    st.sampled_from([name for name in HEADER.names if HEADER[name].kind in "ui"][2:]),
    word,
    max_size=2,
)


def forge_calls(edits, copies, in_flight, header_values):
    records = RECORDS.copy()
    for target, source in copies:
        records[target] = RECORDS[source]
    for index, offset, width, value in edits:
        records.view(np.uint8)[index, offset : offset + width] = list(
            struct.pack("<Q", value)[:width]
        )
    records.view("<u2")[:, 1] = 0
    toggle_checks(records)

    head = bytearray(FILES[CALLS][:RECORDS_AT])
    if in_flight is not None:
        slot = records[in_flight].tobytes() + records[in_flight - 1].tobytes()
        head[lib.HEADER_BYTES : lib.HEADER_BYTES + len(slot)] = slot
    header = np.frombuffer(head, HEADER, 1)
    for name, value in header_values.items():
        low = value & 0xFFFFFFFF
        is_sealed = name in ("tick_ns", "ending", "stop", "slots_used")
        header[name] = np.array([(low ^ 0xFFFFFFFF) << 32 | low if is_sealed else value], np.uint64)
    header["crc"] = zlib.crc32(head[HEADER.fields["pid"][1] : HEADER.fields["tick_ns"][1]])
    return bytes(head) + records.tobytes()


def assert_survives(trace, other):
    report = report_on(trace)
    assert report is None or report["schema"] == 1
    command(other, trace)


@settings(max_examples=2 * EXAMPLES)
@given(
    st.lists(edit, min_size=1, max_size=40),
    st.lists(st.tuples(row, row), max_size=20),
    st.none() | row,
    header_values,
    st.sampled_from(OTHER_COMMANDS),
)
def test_forged_calls(edits, copies, in_flight, header_values, other):
    with written({CALLS: forge_calls(edits, copies, in_flight, header_values)}) as trace:
        assert_survives(trace, other)


RUN = read_run(Folder(KEPT))
run_numbers = [name for name, value in RUN._asdict().items() if value is None or type(value) is int]


@settings(max_examples=EXAMPLES // 2)
@given(
    st.dictionaries(
        st.sampled_from(run_numbers), st.none() | st.sampled_from(EDGES[:10]), max_size=3
    ),
    st.lists(st.text(st.characters(codec=None), max_size=5), max_size=2),
    st.lists(st.tuples(word, word), max_size=60).map(sorted),
    st.sampled_from(OTHER_COMMANDS),
)
def test_forged_runs_and_samples(numbers, words, samples, other):
    with written({MEMORY: b"".join(pack_row(*sample) for sample in samples)}) as trace:
        write_run(trace, RUN._replace(command=words, **numbers))
        assert_survives(trace, other)
