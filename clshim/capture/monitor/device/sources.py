"""Which sources of device-memory readings this machine has, and what a reading is."""

from pathlib import Path
from typing import NamedTuple

NVML, DRM = "NVML", "DRM fdinfo"


class Reading(NamedTuple):
    """One device's memory in bytes, with None for what its source does not tell."""

    own: int | None  # the process's
    used: int | None = None  # by all processes
    total: int | None = None


def present_sources() -> list[str]:
    """It starts no driver, and imports no binding."""
    has_render_node = any(Path("/dev/dri").glob("renderD*"))
    return [NVML] * _has_nvml() + [DRM] * has_render_node


def _has_nvml() -> bool:
    import ctypes  # late, so that the program starts first

    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return False
    return True
