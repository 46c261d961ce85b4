"""A stack's frames, and the modules that they lie in."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Module:
    path: str
    build_id: str  # in hex; empty where the file has none
    is_opencl: bool  # a loader, layer or driver


@dataclass(frozen=True, slots=True)
class Frame:
    """What is unknown is None. A Python frame has no module."""

    function: str | None = None
    file: str | None = None
    line: int | None = None
    module: str | None = None
    offset: int | None = None  # of the return address, in the module's file
    inlined: bool = False
