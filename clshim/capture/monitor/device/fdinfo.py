"""Device memory from /proc/PID/fdinfo, as the kernel's gpu/drm-usage-stats.rst defines it."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clshim.capture.monitor.device.sources import Reading

# The best first: `memory` is amdgpu's old name for `resident`, and `total` includes buffers that
# have no storage yet.
_MEASURES = ("resident", "memory", "total")
_SIZE = re.compile(r"(\d+)\s*(KiB|MiB)?")
_UNITS = {None: 1, "KiB": 1 << 10, "MiB": 1 << 20}
_ON_CARD = re.compile(r"(vram|local)\d*")
_IN_SYSTEM = re.compile(r"(memory|system|gtt)\d*")


def read_fdinfo(pid: int, root: Path = Path("/")) -> dict[str, Reading]:
    """By device. Raises OSError if the process's descriptors cannot be listed."""
    clients: dict[tuple[str, str | None], int] = {}
    for keys in _drm_files(root / f"proc/{pid}"):
        # Duplicated descriptors share a client id, which may be unique only within a device.
        # Without an id, counting one descriptor is the only way to count nothing twice.
        device = keys.get("drm-pdev", keys["drm-driver"])
        if (size := _client_bytes(keys)) is not None:
            client = device, keys.get("drm-client-id")
            clients[client] = max(size, clients.get(client, 0))
    own: Counter[str] = Counter()
    for (device, _), size in clients.items():
        own[device] += size
    return {device: Reading(size, *_whole_device(root, device)) for device, size in own.items()}


def _drm_files(process: Path) -> Iterator[dict[str, str]]:
    for descriptor in (process / "fd").iterdir():
        with suppress(OSError):  # closed meanwhile
            if descriptor.readlink().is_relative_to("/dev/dri"):
                text = (process / "fdinfo" / descriptor.name).read_text(errors="replace")
                pairs = (line.partition(":") for line in text.splitlines())
                keys = {key: value.strip() for key, _, value in pairs}
                if "drm-driver" in keys:
                    yield keys


def _client_bytes(keys: dict[str, str]) -> int | None:
    """In the card's own memory; or in system memory, for a device that has none."""
    for regions in (_ON_CARD, _IN_SYSTEM):
        for measure in _MEASURES:
            prefix = f"drm-{measure}-"
            sizes = [
                int(size[1]) * _UNITS[size[2]]
                for key, value in keys.items()
                if key.startswith(prefix)
                and regions.fullmatch(key.removeprefix(prefix))
                and (size := _SIZE.fullmatch(value))
            ]
            if sizes:
                return sum(sizes)
    return None


def _whole_device(root: Path, device: str) -> tuple[int | None, int | None]:
    """Only amdgpu tells."""
    folder = root / "sys/bus/pci/devices" / device
    try:
        used, total = ((folder / f"mem_info_vram_{each}").read_text() for each in ("used", "total"))
        return int(used), int(total)
    except (OSError, ValueError):
        return None, None
