"""Tells whether a program would run under AddressSanitizer, which replaces the allocator."""

import mmap
import os
import re
from pathlib import Path

from clshim.capture.launch.executable import read_head

_PRELOADED = re.compile(r"lib(clang_rt\.)?asan[^/: ]*($|[: ])")
_ENTRY_POINT = b"\0__asan_init\0"
_HEAD_BYTES = 4 << 20  # the names of dynamic symbols come before the code


def uses_address_sanitizer(program: str) -> bool:
    if _PRELOADED.search(os.environ.get("LD_PRELOAD", "")):
        return True
    if not read_head(program).startswith(b"\x7fELF"):
        return False
    with Path(program).open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(_ENTRY_POINT, 0, _HEAD_BYTES) >= 0
