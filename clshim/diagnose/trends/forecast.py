"""Extrapolates steady growth to the device's or the machine's limit."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clshim import units
from clshim.diagnose.trends.host_memory import machine_bytes, most_bytes_for
from clshim.diagnose.trends.piles import Pile, pile_of
from clshim.model.device_memory import devices_of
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


def forecast(pile: Pile) -> Forecast:
    climb = pile.climb
    bytes_per_second = climb.per_second * pile.object_bytes
    details: dict[str, Any] = {
        "objects_per_second": rounded(climb.per_second),
        "bytes_per_second": rounded(bytes_per_second),
        "bytes_per_call": round(pile.object_bytes * pile.count / pile.created),
        "limit_bytes": None,
        "seconds_to_limit": None,
        "calls_to_limit": None,
    }
    pace = f"It grew by about {figure(climb.per_second)}"
    pace += f" ({units.size(bytes_per_second)}) a second." if bytes_per_second else " a second."
    limits = [*_device_limits(pile), *_machine_limit(pile)] if pile.was_still_climbing else []
    if not limits:
        return Forecast([pace], None, details)

    limit = min(limits, key=lambda each: each.seconds_left)
    calls_left = int(rounded(limit.seconds_left * climb.per_second / climb.per_call))
    details |= {
        "limit_bytes": limit.bytes,
        "seconds_to_limit": rounded(limit.seconds_left),
        "calls_to_limit": calls_left,
    }
    reached = f"the limit of {units.size(limit.bytes)} ({limit.name})"
    if not limit.seconds_left:
        return Forecast([pace], f"It was already past {reached}.", details)
    inference = (
        f"At that rate it would reach {reached} in about "
        f"{units.duration(limit.seconds_left * 1e9)}, or {calls_left:,} more OpenCL calls."
    )
    return Forecast([pace], inference, details)


def outlook(process: Process, series: int) -> Forecast:
    """For leaked objects that were still climbing towards a limit at the end; or else empty."""
    pile = pile_of(process, series)
    if pile and 2 * pile.origins.count.sum() >= pile.count:
        found = forecast(pile)
        if found.inference:
            return found
    return Forecast()


def rounded(number: float) -> float:
    """To the three figures that an estimate deserves."""
    return float(f"{number:.3g}")


def figure(number: float) -> str:
    return f"{rounded(number):,.0f}" if number >= 100 else f"{number:.3g}"


def _device_limits(pile: Pile) -> Iterator[_Limit]:
    samples = pile.process.samples
    top = np.searchsorted(samples.calls[:-1], pile.row.peak_call, side="right")
    for use in devices_of(pile.process, pile.series, [share.origin for share in pile.shares]):
        pace = pile.climb.per_second * pile.object_bytes * use.share
        if use.global_memory and pace:
            used = min(use.peak_bytes, int(samples.most_bytes[top]))
            yield _Limit(f"the global memory of {use.name}", use.global_memory, used, pace)


def _machine_limit(pile: Pile) -> Iterator[_Limit]:
    """Every object costs the driver host memory, and for small ones that runs out first."""
    climb = pile.climb
    memory, pace = machine_bytes(pile.process), climb.host_bytes_per_second
    # A faster rise is something else's doing.
    most_pace = climb.per_second * most_bytes_for(climb.row.kind, pile.object_bytes)
    if memory and 0 < pace <= most_pace:
        name = f"this machine's memory, as host memory rose by {units.size(pace)} a second"
        yield _Limit(name, memory, climb.host_bytes, pace)
