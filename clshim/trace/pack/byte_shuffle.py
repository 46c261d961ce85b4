"""Byte shuffle: a lossless rearrangement of records, so that they compress well."""

import numpy as np
from numpy.typing import NDArray

RECORD_BYTES = 48
_WORDS = RECORD_BYTES // 8
_START_WORD = 2
_FIRST_OTHER_KIND = 0xFF00  # lower kinds are calls


def shuffle(data: bytes) -> list[bytes]:
    """Every record's first byte, then every second byte..., with start times as differences."""
    words = np.frombuffer(data, "<u8").reshape(-1, _WORDS).copy()
    toggle_checks(words)
    calls = _calls(words)
    words[calls, _START_WORD] = np.diff(words[calls, _START_WORD], prepend=np.uint64(0))
    return [column.tobytes() for column in words.view(np.uint8).T]


def unshuffle(data: bytes) -> bytes:
    columns = np.frombuffer(data, np.uint8).reshape(RECORD_BYTES, -1)
    words = columns.T.copy().view("<u8")
    calls = _calls(words)
    words[calls, _START_WORD] = np.cumsum(words[calls, _START_WORD])
    toggle_checks(words)
    return words.tobytes()


def toggle_checks(words: NDArray[np.uint64]) -> None:
    """Turn right checks into 0, and 0 into right checks. See record_check in csrc/check.h."""
    total = words[:, 0] & ~np.uint64(0xFFFF_0000)
    for index in range(1, _WORDS):
        word, bits = words[:, index], 3 * index
        total ^= word << np.uint64(bits) | word >> np.uint64(64 - bits)
    total ^= total >> np.uint64(32)
    total ^= total >> np.uint64(16)
    words.view("<u2")[:, 1] ^= total.astype(np.uint16) ^ np.uint16(0xA5C3)


def _calls(words: NDArray[np.uint64]) -> NDArray[np.intp]:
    kinds = words.view("<u2")[:, 0]
    return np.flatnonzero((kinds > 0) & (kinds < _FIRST_OTHER_KIND))
