"""Carries a climb on at its pace, to the device's or the machine's limit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from clshim import units
from clshim.diagnose.climbs import Climb, climbs
from clshim.diagnose.host_memory import machine_bytes, most_bytes_for
from clshim.model.process import Process


@dataclass(frozen=True)
class _Limit:
    name: str
    bytes: int
    used_bytes: float
    bytes_per_second: float

    @property
    def seconds_left(self) -> float:
        return max(self.bytes - self.used_bytes, 0) / self.bytes_per_second


def forecast(process: Process, climb: Climb) -> tuple[list[str], dict[str, Any]]:
    """Sentences, and details for JSON."""
    calls_per_second = climb.per_second / climb.per_call
    bytes_per_second = climb.per_second * climb.object_bytes
    details: dict[str, Any] = {
        "objects_per_second": rounded(climb.per_second),
        "bytes_per_second": rounded(bytes_per_second),
        "bytes_per_call": round(int(climb.row["peak_bytes"]) / int(climb.row["created"])),
        "limit_bytes": None,
        "seconds_to_limit": None,
        "calls_to_limit": None,
    }
    sentence = f"It grew by about {figure(climb.per_second)}"
    sentence += f" ({units.size(bytes_per_second)}) a second." if bytes_per_second else " a second."
    limits = [*_device_limit(process, climb), *_machine_limit(process, climb)]
    if not limits:
        return [sentence], details

    limit = min(limits, key=lambda each: each.seconds_left)
    calls_left = int(rounded(limit.seconds_left * calls_per_second))
    details |= {
        "limit_bytes": limit.bytes,
        "seconds_to_limit": rounded(limit.seconds_left),
        "calls_to_limit": calls_left,
    }
    reached = f"the limit of {units.size(limit.bytes)} ({limit.name})"
    if not limit.seconds_left:
        return [f"{sentence} It was already past {reached}."], details
    return [
        f"{sentence} At that rate it would reach {reached} in about "
        f"{units.duration(limit.seconds_left * 1e9)}, or {calls_left:,} more OpenCL calls."
    ], details


def outlook(process: Process, series: int) -> tuple[list[str], dict[str, Any]]:
    """The forecast for a series that was still climbing towards a limit at the end, or nothing."""
    climb = climbs(process).get(series)
    if climb and climb.lasts_to_the_end:
        sentences, details = forecast(process, climb)
        if details["limit_bytes"]:
            return sentences, details
    return [], {}


def rounded(number: float) -> float:
    """To the three figures that an estimate deserves."""
    return float(f"{number:.3g}")


def figure(number: float) -> str:
    return f"{rounded(number):,.0f}" if number >= 100 else f"{number:.3g}"


def _device_limit(process: Process, climb: Climb) -> Iterator[_Limit]:
    devices = [device for device in process.devices if device.global_memory]
    if devices and climb.object_bytes:
        smallest = min(devices, key=lambda device: device.global_memory)
        yield _Limit(
            f"the global memory of {smallest.name}",
            smallest.global_memory,
            int(process.tables.totals["peak_bytes"]),
            climb.per_second * climb.object_bytes,
        )


def _machine_limit(process: Process, climb: Climb) -> Iterator[_Limit]:
    """Every object costs the driver host memory, and for small ones that runs out first."""
    memory, pace = machine_bytes(process), climb.host_bytes_per_second
    # A faster rise is something else's doing.
    most_pace = climb.per_second * most_bytes_for(int(climb.row["kind"]), climb.object_bytes)
    if memory and 0 < pace <= most_pace:
        name = f"this machine's memory, as host memory rose by {units.size(pace)} a second"
        yield _Limit(name, memory, climb.host_bytes, pace)
