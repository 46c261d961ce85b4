import json
import os
import random
import struct

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from clshim.errors import ClshimError
from clshim.trace.pack.archive import BLOCK_BYTES, Pack, PackBlock, write_pack
from clshim.trace.pack.byte_shuffle import RECORD_BYTES, shuffle, unshuffle
from clshim.trace.storage import open_storage

NOISE = random.Random(0).randbytes(7 * RECORD_BYTES)
FILES = {
    "run.json": [PackBlock(b"{}", False)],
    "1-0.memory": [],
    "rank-2/1-0.calls": [
        PackBlock(NOISE[:100], False),
        PackBlock(NOISE, True),
        PackBlock(bytes(500 * RECORD_BYTES), True),
        PackBlock(NOISE[:5], False),
    ],
}
CONTENTS = {name: b"".join(block.data for block in blocks) for name, blocks in FILES.items()}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    path = tmp_path_factory.mktemp("pack") / "sound"
    with path.open("wb") as output:
        write_pack(output, FILES)
    return path


def contents(pack):
    return {name: pack.open(name).read() for name in pack.names()}


def forge(path, index, body=b"", version=1):
    frame = zstandard.ZstdCompressor(write_checksum=True).compress(json.dumps(index).encode())
    header = struct.pack("<II8sII", 0x184D2A5C, 16, b"clshimpk", version, len(frame))
    path.write_bytes(header + frame + body)
    return path


@given(st.lists(st.binary(min_size=RECORD_BYTES, max_size=RECORD_BYTES), min_size=1))
def test_planes_lose_nothing(records):
    data = b"".join(records)
    assert unshuffle(b"".join(shuffle(data))) == data


def test_a_pack_gives_back_its_files(packed):
    pack = open_storage(packed)
    assert contents(pack) == CONTENTS
    assert all(pack.size(name) == len(content) for name, content in CONTENTS.items())
    with pytest.raises(FileNotFoundError):
        pack.open("names.json")


@given(st.lists(st.tuples(st.integers(0, 600) | st.integers(0, 30000), st.integers(0, 30000))))
def test_reading_from_any_position(packed, reads):
    with Pack(packed).open("rank-2/1-0.calls") as file:
        for position, size in reads:
            file.seek(position)
            assert file.read(size) == CONTENTS["rank-2/1-0.calls"][position : position + size]


def test_a_pack_is_a_zstd_file(packed):
    with zstandard.ZstdDecompressor().stream_reader(packed.read_bytes()) as stream:
        assert stream.readall().endswith(NOISE[:5])


def test_any_cut_or_changed_byte_gives_true_beginnings_or_a_refusal(packed, tmp_path):
    sound, damaged = packed.read_bytes(), tmp_path / "damaged"
    partly_read = 0
    for at in range(len(sound)):
        for content in sound[:at], sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :]:
            damaged.write_bytes(content)
            try:
                pack = Pack(damaged)
            except ClshimError:
                continue
            found = contents(pack)
            assert all(CONTENTS[name].startswith(found[name]) for name in CONTENTS)
            assert all(pack.size(name) == len(CONTENTS[name]) for name in CONTENTS)
            partly_read += found != CONTENTS
    assert partly_read > len(sound)


def test_a_newer_version_is_refused_by_name(tmp_path):
    with pytest.raises(ClshimError, match="format version 3"):
        Pack(forge(tmp_path / "pack", {}, version=3))


@pytest.mark.parametrize(
    "index",
    [
        [],
        {"../run.json": []},
        {"run.json": [[BLOCK_BYTES + 1, BLOCK_BYTES, False]]},
        {"run.json": [[BLOCK_BYTES, 60, False]]},
        {"run.json": [[10, 1 << 40, False]]},
        {"run.json": [[10, -1, False]]},
        {"run.json": [[10.5, 10, False]]},
        {"1-0.calls": [[47, 47, True]]},
        {"run.json": [" " * (17 << 20)]},
    ],
    ids=range(9),
)
def test_impossible_indexes_are_refused(tmp_path, index):
    with pytest.raises(ClshimError, match="is damaged"):
        Pack(forge(tmp_path / "pack", index))


@pytest.mark.parametrize("states_its_size", [True, False])
def test_a_block_is_not_inflated_past_its_size(tmp_path, states_its_size):
    compressor = zstandard.ZstdCompressor(write_checksum=True, write_content_size=states_its_size)
    bomb = compressor.compress(bytes(64 << 20))
    pack = Pack(forge(tmp_path / "pack", {"run.json": [[10, len(bomb), False]]}, bomb))
    assert contents(pack) == {"run.json": b""}


def test_what_is_no_trace_is_refused(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "empty").touch()
    for name in ["fifo", "empty", ".", "/dev/zero", __file__]:
        with pytest.raises(ClshimError, match="is not a clshim trace"):
            open_storage(tmp_path / name)
    with pytest.raises(ClshimError, match="No such file"):
        open_storage(tmp_path / "missing")
