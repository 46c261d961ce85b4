"""The tiny PyOpenCL program that `clshim doctor` runs. It writes what it finds to a JSON file."""

import ctypes
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

import pyopencl as cl

BUFFER_BYTES = 4096


def loaders() -> list[str]:
    maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
    return list(dict.fromkeys(re.findall(r" (/.*libOpenCL[^/\n]*)$", maps, re.MULTILINE)))


def devices() -> list[cl.Device]:
    found: list[cl.Device] = []
    with suppress(cl.Error):  # having none is an error to OpenCL
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += platform.get_devices()
    return found


def try_device(device: cl.Device) -> dict[str, object]:
    failure = None
    try:
        cl.Buffer(cl.Context([device]), cl.mem_flags.READ_WRITE, BUFFER_BYTES).release()
    except cl.Error as error:
        failure = str(error)
    return {
        "name": device.name.strip(),
        "platform": device.platform.name.strip(),
        "version": device.version.strip(),
        "global_memory": device.global_mem_size,
        "max_allocation": device.max_mem_alloc_size,
        "failure": failure,
    }


def main() -> None:
    tried = [try_device(device) for device in devices()]
    pyopencl_loaders = loaders()
    system_loader = None
    with suppress(OSError):
        ctypes.CDLL("libOpenCL.so.1")
        system_loader = next(iter(set(loaders()) - set(pyopencl_loaders)), pyopencl_loaders[0])
    found = {"system_loader": system_loader, "pyopencl_loader": pyopencl_loaders[0]}
    Path(sys.argv[1]).write_text(json.dumps(found | {"devices": tried}))


if __name__ == "__main__":
    main()
