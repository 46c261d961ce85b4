"""Damaged and forged traces of format 1. For a long run, set CLSHIM_FUZZ_EXAMPLES."""

import struct
import zlib
from functools import partial

import numpy as np
import pytest
from damage import (
    EXAMPLES,
    KEPT,
    MARKS,
    OTHER_COMMANDS,
    Damage,
    anywhere_in,
    assert_honest,
    assert_survives,
    command,
    damage_at,
    fuzz,
    report_on,
    written_over,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from clshim.cli.main import main
from clshim.trace.format.layout import dtype_of, lib
from clshim.trace.format.memory import pack_row
from clshim.trace.format.run import read_run, write_run
from clshim.trace.pack.byte_shuffle import toggle_checks
from clshim.trace.storage import Folder

FILES = {file.name: file.read_bytes() for file in sorted(KEPT.iterdir())}
PACK = KEPT.with_suffix(".zst").read_bytes()
[CALLS] = [name for name in FILES if name.endswith(".calls")]
[MEMORY] = [name for name in FILES if name.endswith(".memory")]
HEADER = dtype_of("file_header")
SLOTS = int(np.frombuffer(FILES[CALLS], HEADER, 1)["slot_count"][0])
RECORDS_AT = lib.HEADER_BYTES + SLOTS * lib.SLOT_BYTES
RECORDS = np.frombuffer(FILES[CALLS], "<u8", offset=RECORDS_AT).reshape(-1, 6)

written = partial(written_over, FILES)
pytestmark = MARKS


@pytest.fixture(scope="module")
def sound():
    return report_on(KEPT)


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
    data = forge_calls([], [], None, {"streams": threads})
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
kind = st.integers(0, 300) | st.integers(lib.RECORD_OPERANDS, lib.NOTE_UNFORWARDED + 1)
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
        is_sealed = name in ("tick_ns", "ending", "stop", "streams")
        header[name] = np.array([(low ^ 0xFFFFFFFF) << 32 | low if is_sealed else value], np.uint64)
    header["crc"] = zlib.crc32(head[HEADER.fields["pid"][1] : HEADER.fields["tick_ns"][1]])
    return bytes(head) + records.tobytes()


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
