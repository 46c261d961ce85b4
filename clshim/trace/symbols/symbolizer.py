"""Symbolizes return addresses: functions, files and lines from a binary and its debug file."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from clshim.trace.symbols.call_sites import is_users_module
from clshim.trace.symbols.debuginfod import fetch_debug_file
from clshim.trace.symbols.elf import Elf, open_elf
from clshim.trace.symbols.frames import Module
from clshim.trace.symbols.split_dwarf import Lookup, open_split_dwarf
from clshim.trace.symbols.sysroot import in_sysroot, other_candidates

DEBUG_FOLDER = Path("/usr/lib/debug")
_BUILD_ID_DIGITS = 64  # a trace holds no more
_CLONE_SUFFIX = re.compile(r"\.(cold|constprop|isra|part|lto_priv|llvm|localalias)\b.*")


class SourceLocation(NamedTuple):
    function: str | None
    file: str | None
    line: int | None


class Binary:
    def __init__(self, elf: Elf, debug: Elf | None, wants_lines: bool, files: ExitStack) -> None:
        self.modified_ns = elf.status.st_mtime_ns
        self._elf = elf
        self._debug = debug or elf
        self._wants_lines = wants_lines
        self._files = files

    def symbolize(self, return_address: int) -> list[SourceLocation]:
        """Where the call was made, innermost inlined function first. Empty if unknown."""
        address = return_address - 1  # the next instruction may belong to another line
        if not 0 <= address < 1 << 63:
            return []
        if locations := self._from_dwarf(address) or self._from_split_dwarf(address):
            return locations
        symbol = self._debug.function_at(address) or self._elf.function_at(address)
        return [SourceLocation(_demangled(symbol), None, None)] if symbol else []

    def _from_dwarf(self, address: int) -> list[SourceLocation]:
        relative = address - self._debug.load_address
        if relative < 0 or self._dwarf is None:
            return []
        found = self._dwarf.lookup(relative)
        if not any(each.full_path for each in found):
            return []  # only the nearest symbol, which may be a neighbour's
        return [
            SourceLocation(_demangled(each.symbol), _source_path(each.full_path), each.line or None)
            for each in found
        ]

    def _from_split_dwarf(self, address: int) -> list[SourceLocation]:
        found = self._split_dwarf(address) if self._split_dwarf else []
        return [SourceLocation(_demangled(symbol), file, line) for symbol, file, line in found]

    @cached_property
    def _split_dwarf(self) -> Lookup | None:
        if self._wants_lines and self._debug.may_have_split_dwarf:
            return self._files.enter_context(open_split_dwarf(self._debug.path))
        return None

    @cached_property
    def _dwarf(self) -> Any:
        wanted = self._wants_lines and self._debug.has_dwarf
        return _parsed_dwarf(self._debug) if wanted else None


@contextmanager
def open_binary(module: Module) -> Iterator[Binary | None]:
    """The module's binary, or None where it is gone or its build id has changed."""
    with ExitStack() as files:
        elf = _matching_binary(module, files)
        if elf is None:
            yield None
            return
        # The DWARF of libc, Python or a driver takes seconds to read, and explains nothing.
        wants_lines = not module.is_opencl and is_users_module(module.path)
        debug = elf if elf.has_dwarf else _debug_file(elf, files)
        if wants_lines and not (debug and debug.has_dwarf):
            debug = _fetched_debug_file(elf, files) or debug
        yield Binary(elf, debug, wants_lines, files)


def _matching_binary(module: Module, files: ExitStack) -> Elf | None:
    usual = filter(None, [in_sysroot(module.path), Path(module.path)])
    for path in chain(usual, other_candidates(module.path, module.build_id)):
        with ExitStack() as attempt:
            elf = open_elf(path, attempt)
            if elf and elf.build_id[:_BUILD_ID_DIGITS] == module.build_id:
                files.push(attempt.pop_all())
                return elf
    return None


def _fetched_debug_file(elf: Elf, files: ExitStack) -> Elf | None:
    path = fetch_debug_file(elf.build_id)
    debug = open_elf(path, files) if path else None
    return debug if debug and debug.build_id == elf.build_id else None


def _debug_file(elf: Elf, files: ExitStack) -> Elf | None:
    """Look where GDB does."""
    name, crc = elf.debug_link() or ("", None)
    paths = []
    if elf.build_id:
        paths.append(DEBUG_FOLDER / ".build-id" / elf.build_id[:2] / f"{elf.build_id[2:]}.debug")
    if name:
        home = elf.path.resolve().parent
        paths += [home / name, home / ".debug" / name, DEBUG_FOLDER / home.relative_to("/") / name]
    paths += filter(None, [in_sysroot(path) for path in paths])
    for path in paths:
        debug = open_elf(path, files)
        if debug is None or debug.build_id != elf.build_id:
            continue
        if debug != elf and (elf.build_id or _crc(debug) == crc):
            return debug
    return None


@lru_cache(maxsize=8)  # a running trace, and each of its processes, brings new addresses
def _parsed_dwarf(elf: Elf) -> Any:
    from symbolic.debuginfo import Archive
    from symbolic.exceptions import SymbolicError

    try:
        # By descriptor, so that it is the very file whose build id was checked.
        archive = Archive.open(f"/proc/self/fd/{elf.file.fileno()}")
        return next(archive.iter_objects()).make_symcache()
    except SymbolicError:
        return None


def _crc(elf: Elf) -> int:
    crc = 0
    while block := elf.file.read(1 << 20):
        crc = zlib.crc32(block, crc)
    return crc


@lru_cache(maxsize=4096)
def _demangled(symbol: str) -> str | None:
    name = _CLONE_SUFFIX.sub("", symbol)
    if not name.startswith("_Z"):
        return name or None
    import cxxfilt

    try:
        return os.fsdecode(_demangler().demangleb(os.fsencode(name)))
    except cxxfilt.Error:
        return name


@lru_cache(maxsize=1)
def _demangler() -> Any:
    """cxxfilt's default frees with the C library's `free`, even where jemalloc is preloaded."""
    import cxxfilt

    try:
        return cxxfilt.Demangler("", cxxfilt.find_any_library("stdc++", "c++"))
    except cxxfilt.Error as error:
        return cxxfilt.DeferedErrorDemangler(error)


@lru_cache(maxsize=4096)
def _source_path(path: str | None) -> str | None:
    """Undo, where the file is there to tell, what `symbolic` does to a path: it replaces bytes
    that are not UTF-8, and takes a single backslash as a sign that all are separators."""
    if path is None or not re.search(r"[\\\ufffd]", path):
        return path
    lossy = _lossy(path)
    return next(map(str, _paths_matching(lossy, Path("/"))), lossy)


def _paths_matching(lossy: str, folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        for path in folder.iterdir():
            if lossy == _lossy(path):
                yield path
            elif lossy.startswith(_lossy(path) + "/"):
                yield from _paths_matching(lossy, path)


def _lossy(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="replace").replace("\\", "/")
