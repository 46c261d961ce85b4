"""Writes a trace from docs/trace-format.md alone, for calls that no real program should make."""

import struct
import zlib

from clshim.opencl.functions import FUNCTIONS
from clshim.trace.format.run import RunInfo, write_run

NUMBERS = {function.name: number for number, function in FUNCTIONS.items()}
PID = 4242


def checked(record):
    words = struct.unpack("<6Q", record)
    total = 0
    for index, word in enumerate(words):
        total ^= (word << 3 * index | word >> (64 - 3 * index)) & (1 << 64) - 1
    check = (total ^ total >> 16 ^ total >> 32 ^ total >> 48 ^ 0xA5C3) & 0xFFFF
    return record[:2] + struct.pack("<H", check) + record[4:]


def call_records(function, operands, start):
    """`operands` are pairs of a role and a value."""
    records = []
    for first in range(3, len(operands), 4):
        roles, values = zip(*[*operands[first : first + 4], *[(0, 0)] * 3][:4], strict=True)
        records.append(struct.pack("<HH4BQ4Q", 0xFF00, 0, *roles, 0, *values))
    roles, values = zip(*[*operands, *[(0, 0)] * 3][:3], strict=True)
    records.append(
        struct.pack("<4H4BIQ3Q", NUMBERS[function], 0, 0, 0, *roles, 0, 0, start, *values)
    )
    return [checked(record) for record in records]


def sealed(value):
    return struct.pack("<II", value, value ^ 0xFFFFFFFF)


def write_trace(folder, calls):
    """A process that made these calls, each a function's name and its operands, and exited."""
    records = [r for n, call in enumerate(calls) for r in call_records(*call, start=1000 * n)]
    fixed = struct.pack("<4I2Q2q40s68sI3792s", PID, 1, 0, 0, 0, 0, 0, 1, b"", b"host", 3, b"app")
    one = int.from_bytes(struct.pack("<f", 1.0), "little")
    changing = sealed(one) + sealed(1) + sealed(0) + sealed(0) + bytes(32)
    header = b"CLSHIM\r\n" + struct.pack("<II", 1, zlib.crc32(fixed)) + fixed + changing
    header += struct.pack("<Q56x", len(records))
    (folder / f"{PID}-0.calls").write_bytes(header + b"".join(records))
    write_run(folder, RunInfo(["app"], "/", "host", None, 1, 1 << 30, 1 << 30, [], [], PID, 2, 0))
    return folder
