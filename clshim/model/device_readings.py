"""The device memory that a process really used, as sampled from outside."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from clshim.model.columns import Array
from clshim.model.process import Process
from clshim.model.tables import Totals
from clshim.trace.format.device_samples import DEVICE_SUFFIX, Quantity, channel_of, read_samples
from clshim.trace.format.header import CALLS_SUFFIX

_known: WeakKeyDictionary[Totals, "DeviceReadings"] = WeakKeyDictionary()


@dataclass(frozen=True)
class DeviceState:
    """One device at one moment, in bytes. None is what the source did not tell."""

    own: int | None
    used: int | None
    total: int | None

    @property
    def others(self) -> int | None:
        """In use by other processes."""
        return None if self.own is None or self.used is None else max(self.used - self.own, 0)


class DeviceReadings:
    """`time_ns` and `bytes` are the process's own use, summed over its devices."""

    def __init__(self, rows: Array, is_damaged: bool = False) -> None:
        self._times, self._channels, self._sizes = rows.T
        self.is_damaged = is_damaged
        self.time_ns: Array = np.unique(self._times[self._channels & 0xFF == Quantity.OWN])
        self.bytes: Array = np.zeros(len(self.time_ns), np.int64)
        for device in self._devices(Quantity.OWN):
            self.bytes += np.maximum(self._at(device, Quantity.OWN, self.time_ns), 0)

    def __len__(self) -> int:
        return len(self.time_ns)

    def state_at(self, time_ns: int) -> DeviceState | None:
        """As last sampled by then, of the process's device. None unless that is a single one."""
        if self._only_device is None:
            return None
        sizes = (int(self._at(self._only_device, each, np.array(time_ns))) for each in Quantity)
        return DeviceState(*(size if size >= 0 else None for size in sizes))

    @cached_property
    def _only_device(self) -> int | None:
        devices = self._devices(Quantity.OWN) or self._devices(Quantity.USED)
        return devices[0] if len(devices) == 1 else None

    def _devices(self, quantity: Quantity) -> list[int]:
        return list(np.unique(self._channels[self._channels & 0xFF == quantity] >> 8).tolist())

    def _at(self, device: int, quantity: Quantity, times_ns: Array) -> Array:
        """-1 before the channel's first row."""
        rows = self._channels == channel_of(device, quantity)
        latest = np.searchsorted(self._times[rows], times_ns, "right")
        return np.asarray(np.append(-1, self._sizes[rows])[latest])


def device_readings(process: Process) -> DeviceReadings:
    """As of the calls read so far. An excerpt has none: older objects may explain them."""
    if process.totals not in _known:
        _known[process.totals] = _NONE if process.is_excerpt else read_device_readings(process)
    return _known[process.totals]


def read_device_readings(process: Process) -> DeviceReadings:
    """Afresh from its file, which grows while the process runs."""
    name = process.reader.name.removesuffix(CALLS_SUFFIX) + DEVICE_SUFFIX
    try:
        rows, is_damaged = read_samples(process.reader.storage, name)
    except FileNotFoundError:
        return _NONE
    except OSError:
        rows, is_damaged = np.empty((0, 3), np.int64), True
    rows[:, 0] += process.reader.start_ns - process.header.start_monotonic_ns
    return DeviceReadings(rows, is_damaged and not process.header.running)


_NONE = DeviceReadings(np.empty((0, 3), np.int64))
