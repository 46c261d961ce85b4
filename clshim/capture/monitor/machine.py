"""How much memory the program may have, and whether the out-of-memory killer has struck."""

import os
import re
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")


def memory_bytes() -> int:
    """The machine's, or the limit of a control group that we are in, whichever is least."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _settings("memory.max", "memory.limit_in_bytes")
    return min([physical, *(int(text) for text in limits if text.strip().isdigit())])


def oom_kills() -> int:
    """The count so far in our control group or, where that keeps none, on the whole machine."""
    for text in [*_settings("memory.events", "memory.oom_control"), _read(Path("/proc/vmstat"))]:
        if found := re.search(r"^oom_kill (\d+)", text, re.MULTILINE):
            return int(found[1])
    return 0


def _settings(version_2: str, version_1: str) -> list[str]:
    """A file's text in our control group and in each one above it."""
    texts = []
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            inner = Path(group.lstrip("/"))
            name = version_1 if controllers else version_2
            texts += [_read(CGROUPS / controllers / up / name) for up in [inner, *inner.parents]]
    return texts


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
