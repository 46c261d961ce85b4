"""Extrapolates steady growth to the device's or the machine's limit."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clshim import units
from clshim.diagnose.trends.accumulation import Accumulation, accumulation_of
from clshim.diagnose.trends.device_memory import device_room
from clshim.diagnose.trends.host_memory import machine_bytes, most_bytes_for
from clshim.diagnose.trends.object_cost import ObjectCost, includes_guard_zones
from clshim.model.device_memory import devices_of
from clshim.model.device_readings import device_readings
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


@dataclass(frozen=True)
class Forecast:
    evidence: list[str] = field(default_factory=list)  # the rate, which was measured
    inference: str | None = None  # where it leads
    details: dict[str, Any] = field(default_factory=dict)


def forecast(growth: Accumulation, cost: ObjectCost) -> Forecast:
    trend = growth.trend
    bytes_per_second = trend.per_second * growth.object_bytes
    details: dict[str, Any] = {
        "objects_per_second": rounded(trend.per_second),
        "bytes_per_second": rounded(bytes_per_second),
        "bytes_per_call": round(growth.object_bytes * growth.count / growth.created),
        "limit_bytes": None,
        "seconds_to_limit": None,
        "calls_to_limit": None,
    }
    rate = f"They piled up at about {figure(trend.per_second)}"
    rate += f" ({units.size(bytes_per_second)}) a second." if bytes_per_second else " a second."
    limits = [*(_measured_device_limit(growth, cost) or _device_limits(growth))]
    limits += _machine_limit(growth)
    if not (limits and growth.was_still_growing):
        return Forecast([rate], None, details)

    limit = min(limits, key=lambda each: each.seconds_left)
    calls_left = int(rounded(limit.seconds_left * trend.per_second / trend.per_call))
    details |= {
        "limit_bytes": limit.bytes,
        "seconds_to_limit": rounded(limit.seconds_left),
        "calls_to_limit": calls_left,
    }
    reached = f"the limit of {units.size(limit.bytes)} ({limit.name})"
    if not limit.seconds_left:
        return Forecast([rate], f"It was already past {reached}.", details)
    inference = (
        f"At that rate it would reach {reached} in about "
        f"{units.duration(limit.seconds_left * 1e9)}, or {calls_left:,} more OpenCL calls."
    )
    return Forecast([rate], inference, details)


def outlook(process: Process, series: int, cost: ObjectCost) -> Forecast:
    """For leaked objects that were still growing towards a limit at the end; or else empty."""
    growth = accumulation_of(process, series)
    if growth and 2 * growth.origins.count.sum() >= growth.count:
        found = forecast(growth, cost)
        if found.inference:
            return found
    return Forecast()


def rounded(number: float) -> float:
    """To the three figures that an estimate deserves."""
    return float(f"{number:.3g}")


def figure(number: float) -> str:
    return f"{rounded(number):,.0f}" if number >= 100 else f"{number:.3g}"


def _measured_device_limit(growth: Accumulation, cost: ObjectCost) -> list[_Limit]:
    """From what each object really takes, and what the device really had left."""
    process = growth.process
    readings = device_readings(process)
    if not cost.device:
        return []
    top = min(int(np.searchsorted(readings.time_ns, growth.row.peak_ns)), len(readings) - 1)
    top = max(top - 1, 0) + int(readings.bytes[max(top - 1, 0) : top + 1].argmax())
    room = device_room(process, int(readings.time_ns[top]))
    if not room:
        return []
    rate = growth.trend.per_second * cost.device
    return [_Limit(room.name, room.total, room.used, rate)]


def _device_limits(growth: Accumulation) -> Iterator[_Limit]:
    samples = growth.process.samples
    top = np.searchsorted(samples.calls[:-1], growth.row.peak_call, side="right")
    for use in devices_of(growth.process, growth.series, [share.origin for share in growth.shares]):
        rate = growth.trend.per_second * growth.object_bytes * use.share
        if use.global_memory and rate:
            used = min(use.peak_bytes, int(samples.most_bytes[top]))
            yield _Limit(f"the global memory of {use.name}", use.global_memory, used, rate)


def _machine_limit(growth: Accumulation) -> Iterator[_Limit]:
    """Every object costs the driver host memory, and for small ones that runs out first."""
    trend = growth.trend
    memory, rate = machine_bytes(growth.process), trend.host_bytes_per_second
    # A faster rise is something else's doing.
    most_rate = trend.per_second * most_bytes_for(trend.row.kind, growth.object_bytes)
    if (
        memory
        and 0 < rate <= most_rate
        and not includes_guard_zones(growth.process, trend.row.kind)
    ):
        name = f"this machine's memory, as host memory rose by {units.size(rate)} a second"
        yield _Limit(name, memory, trend.host_bytes, rate)
