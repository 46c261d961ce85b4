"""Device memory on NVIDIA's GPUs. Import this only where libnvidia-ml is present."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import pynvml

from clshim.capture.monitor.device.sources import Reading


class Nvml:
    def __init__(self) -> None:
        """Raises OSError where the library finds no driver."""
        self._devices: dict[str, Any] = {}
        try:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            raise OSError(f"NVML cannot start: {error}") from error
        for index in range(count):
            with suppress(pynvml.NVMLError):  # a job may be denied some of the machine's GPUs
                self._devices[f"nvml:{index}"] = pynvml.nvmlDeviceGetHandleByIndex(index)

    def read(self, pids: Collection[int]) -> dict[int, dict[str, Reading]]:
        """By pid and device. `own` is 0 where NVML does not list the pid, which is also so in a
        container whose pids it does not know. A device that gives no answer is left out."""
        readings: dict[int, dict[str, Reading]] = {pid: {} for pid in pids}
        for name, device in self._devices.items():
            with suppress(pynvml.NVMLError):
                used, total = _whole_device(device)
                listed = {each.pid: each.usedGpuMemory for each in _processes(device)}
                for pid in pids:
                    readings[pid][name] = Reading(listed.get(pid, 0), used, total)
        return readings


def _processes(device: Any) -> Any:
    try:
        return pynvml.nvmlDeviceGetComputeRunningProcesses(device)
    except pynvml.NVMLError_FunctionNotFound:  # an older driver
        return pynvml.nvmlDeviceGetComputeRunningProcesses_v2(device)


def _whole_device(device: Any) -> tuple[int | None, int | None]:
    """Both without what the driver reserves, which belongs to no process."""
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(device, pynvml.nvmlMemory_v2)
    except pynvml.NVMLError:  # an older driver, or one slice of a partitioned GPU
        return None, None
    return memory.used, memory.total - memory.reserved
