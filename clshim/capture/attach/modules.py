"""A running program's ELF modules, read from its memory: their files may have been replaced."""

import mmap
import os
import re
import struct
from contextlib import suppress
from typing import Any

from clshim import procfs

_ELF64 = b"\x7fELF\x02"
_PT_LOAD, _PT_DYNAMIC, _PF_X, _STT_FUNC = 1, 2, 1, 2
_DT_STRTAB, _DT_SYMTAB, _DT_GNU_HASH = 5, 6, 0x6FFFFEF5
_FIRST_MAPPING = re.compile(rb"^(\w+)-\w+ r..p 0+ \S+ \d+ +(/(?!dev/).*|\[vdso\])$", re.MULTILINE)


class Module:
    """Raises OSError or ValueError where no loaded module starts at the address."""

    def __init__(self, memory: int, start: int, path: str) -> None:
        self._memory = memory
        self.path = path.removesuffix(" (deleted)")
        self.name = self.path.rpartition("/")[2]
        magic, offset, count = self._read("5s27xQ16xH", start)
        if magic != _ELF64:
            raise ValueError("not a 64-bit module")
        headers = [self._read("II8xQ16xQ8x", start + offset + 56 * n) for n in range(count)]
        loads = [header[1:] for header in headers if header[0] == _PT_LOAD]
        self._bias = start - min(at for _, at, _ in loads) // mmap.PAGESIZE * mmap.PAGESIZE
        self.code = [
            range(self._bias + at, self._bias + at + size)
            for flags, at, size in loads
            if flags & _PF_X
        ]
        self._tables: dict[int, int] = {}
        for _, _, at, size in (header for header in headers if header[0] == _PT_DYNAMIC):
            entries = self._read(f"{size // 16 * 2}Q", self._bias + at)
            # The dynamic linker relocates these addresses in most modules, but not in all.
            addresses = (each + self._bias * (each < self._bias) for each in entries[1::2])
            self._tables = dict(zip(entries[::2], addresses, strict=True))

    @property
    def padding(self) -> range:
        """Executable bytes that nothing uses: from the end of its code to the end of that page."""
        end = self.code[-1].stop if self.code else 0
        return range(end + -end % 16, end + -end % mmap.PAGESIZE)

    def function(self, name: str) -> int | None:
        """The address of a function that it exports."""
        with suppress(OSError, ValueError, KeyError, ZeroDivisionError):
            return self._search_gnu_hash(name.encode())
        return None

    def _search_gnu_hash(self, name: bytes) -> int | None:
        digest = 5381
        for byte in name:
            digest = (digest * 33 + byte) & 0xFFFFFFFF
        bucket_count, first, bloom_words = self._read("III", self._tables[_DT_GNU_HASH])
        buckets = self._tables[_DT_GNU_HASH] + 16 + 8 * bloom_words
        (index,) = self._read("I", buckets + 4 * (digest % bucket_count))
        while index:
            text, kind, section, value = self._read("IBxHQ", self._tables[_DT_SYMTAB] + 24 * index)
            (found,) = self._read(f"{len(name) + 1}s", self._tables[_DT_STRTAB] + text)
            if found == name + b"\0" and section and kind & 0xF == _STT_FUNC:
                return int(self._bias + value)
            (link,) = self._read("I", buckets + 4 * (bucket_count + index - first))
            index = 0 if link & 1 else index + 1
        return None

    def _read(self, layout: str, address: int) -> tuple[Any, ...]:
        try:
            data = os.pread(self._memory, struct.calcsize(f"<{layout}"), address)
            return struct.unpack(f"<{layout}", data)
        except (struct.error, OverflowError) as error:
            raise ValueError("not mapped") from error


def read_modules(pid: int, memory: int) -> list[Module]:
    """`memory` is a descriptor of /proc/PID/mem. A file that is only mapped as data is left out."""
    maps = procfs.read(pid, "maps")
    executable = [
        range(int(start, 16), int(end, 16))
        for start, end in re.findall(rb"^(\w+)-(\w+) r.xp", maps, re.MULTILINE)
    ]
    modules = []
    for start, path in _FIRST_MAPPING.findall(maps):
        with suppress(OSError, ValueError):
            module = Module(memory, int(start, 16), os.fsdecode(path))
            if module.code and any(module.code[-1][-1] in each for each in executable):
                modules.append(module)
    return modules
