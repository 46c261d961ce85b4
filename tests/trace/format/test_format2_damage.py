"""Damaged and forged traces of format 2."""

import tempfile
from pathlib import Path

import pytest
from damage import (
    EXAMPLES,
    KEPT,
    MARKS,
    OTHER_COMMANDS,
    anywhere_in,
    assert_honest,
    assert_survives,
    command,
    damage_at,
    fuzz,
    report_on,
    written_over,
)
from handmade import write_streams
from hypothesis import given, settings
from hypothesis import strategies as st
from support import kinds

from clshim.trace.format.layout import lib
from clshim.trace.format.versions import open_reader
from clshim.trace.storage import Folder

pytestmark = MARKS
FOLDER = KEPT.with_name("format-2")
FILES = {file.name: file.read_bytes() for file in sorted(FOLDER.iterdir())}
PACK = FOLDER.with_suffix(".zst").read_bytes()
[CALLS] = [name for name in FILES if name.endswith(".calls")]
SEGMENTS = [name for name in FILES if ".segment" in name]
READER = open_reader(Folder(FOLDER), CALLS)
READER.read_notes()
OPEN_PACKETS = READER.buffers.open_packets
other_command = st.sampled_from(OTHER_COMMANDS)


@pytest.fixture(scope="module")
def sound():
    return report_on(FOLDER)


def test_the_kept_trace_and_its_pack(sound):
    assert [(f["kind"], f["count"], f["bytes"]) for f in sound["findings"]] == [("leak", 1, 3072)]
    assert sound["findings"][0]["site"]["function"] == "main"
    assert sound["objects"]["mem"]["created"] == 6001
    assert {name.rpartition(".")[2] for name in SEGMENTS} == {"segment", "zst"}
    packed = report_on(FOLDER.with_suffix(".zst"))
    assert (packed["findings"], packed["objects"]) == (sound["findings"], sound["objects"])


def in_use():
    """The places in the process's file that hold anything."""
    yield st.integers(0, 200) | st.integers(3968, lib.HEADER_BYTES)
    for stream, packet in enumerate(OPEN_PACKETS):
        head = lib.HEADER_BYTES + stream * lib.BUFFER_BYTES
        tokens = head + lib.BUFFER_BYTES - lib.TOKEN_ROOM
        yield st.integers(head, head + 32) | st.integers(head, head + 64 + len(packet.times))
        yield st.integers(tokens, tokens + len(packet.tokens))


@fuzz
@given(damage_at(st.one_of(*in_use())), other_command)
def test_a_damaged_file_of_buffers(sound, damage, other):
    with written_over(FILES, {CALLS: damage.to(FILES[CALLS])}) as trace:
        assert_honest(report_on(trace), sound)
        command(other, trace)


@settings(max_examples=EXAMPLES // 2)
@given(st.sampled_from(SEGMENTS), st.data())
def test_a_damaged_segment(sound, name, data):
    damage = data.draw(damage_at(anywhere_in(FILES[name])))
    with written_over(FILES, {name: damage.to(FILES[name])}) as trace:
        assert_honest(report_on(trace), sound)


@pytest.mark.parametrize("content", [None, b""])
@pytest.mark.parametrize("index", range(len(SEGMENTS)))
def test_a_lost_segment_is_noticed_and_invents_no_fault(index, content):
    with written_over(FILES, {SEGMENTS[index]: content}) as trace:
        assert kinds(report_on(trace)) == ["incomplete"]


@settings(max_examples=EXAMPLES // 2)
@given(damage_at(anywhere_in(PACK)))
def test_a_damaged_pack(sound, damage):
    with written_over({}, damage.to(PACK)) as trace:
        assert_honest(report_on(trace), sound)


def edited(data):
    byte = st.integers(0, 255) | st.integers(lib.TOKEN_ENTER, lib.TOKEN_CONTINUED)
    edits = st.lists(st.tuples(st.integers(0, max(len(data) - 1, 0)), byte), max_size=12)

    def apply(chosen):
        changed = bytearray(data or b"\0")
        for at, value in chosen:
            changed[at] = value
        return bytes(changed)

    return edits.map(apply)


packet = st.one_of(
    st.tuples(edited(each.tokens[:1500]), edited(each.times[:600])) for each in OPEN_PACKETS[1:]
)
note = st.tuples(st.integers(lib.NOTE_STACK, lib.NOTE_STACK + 64), st.binary(max_size=300))


@fuzz
@given(
    st.lists(st.lists(packet, min_size=1, max_size=3), max_size=3),
    st.lists(note, max_size=5),
    other_command,
)
def test_forged_packets_whose_checks_are_right(streams, notes, other):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trace").mkdir()
        assert_survives(write_streams(Path(folder, "trace"), streams, notes), other)
