"""The lines of source around a trace's frames."""

from functools import lru_cache
from pathlib import Path

from clshim.trace.files import open_regular
from clshim.trace.symbols.sysroot import in_sysroot

_MAX_FILE_BYTES = 16 << 20
_MAX_LINE_CHARACTERS = 400


def read_lines(file: str, numbers: range, unchanged_since_ns: int | None) -> dict[int, str]:
    """Those of a file's lines that exist; none if it may have been edited since it ran."""
    path = in_sysroot(file) or Path(file)
    try:
        status = path.stat()
        changed_ns = min(status.st_mtime_ns, status.st_ctime_ns)  # a copy may be dated ahead
        edited = unchanged_since_ns is not None and changed_ns > unchanged_since_ns
        if edited or not path.is_absolute() or status.st_size > _MAX_FILE_BYTES:
            return {}
        lines = _lines(path, status.st_size, status.st_mtime_ns)
    except (OSError, ValueError):
        return {}
    return {
        number: lines[number - 1].decode("utf-8-sig", "replace")[:_MAX_LINE_CHARACTERS]
        for number in numbers
        if 1 <= number <= len(lines)
    }


@lru_cache(maxsize=8)
def _lines(path: Path, size: int, _modified_ns: int) -> list[bytes]:
    with open_regular(path) as source:
        return source.read(size).splitlines()
