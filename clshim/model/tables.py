"""The replay's results. csrc/replay/replay.h says what each field means.

To offer a field, add its name to its class. To offer a table, add a class here, its struct to
replay.py, and an attribute to Process.
"""

from enum import IntEnum
from typing import Self

import numpy as np

from clshim.model.columns import ARRAY, BOOL, INT, Array, Field, Record, Table
from clshim.opencl.functions import FUNCTIONS, Trait, function_name
from clshim.trace.format.layout import lib

UNRESTRICTED_SIZE_FLAG: int = lib.UNRESTRICTED_SIZE_FLAG
FOLLOWED_ARGUMENTS: int = lib.FOLLOWED_ARGUMENTS


class Kind(IntEnum):
    """Of an object or a series. Those below MAPPING index OBJECT_TYPES."""

    CONTEXT, QUEUE, MEM = lib.TYPE_CONTEXT, lib.TYPE_QUEUE, lib.TYPE_MEM
    PROGRAM, KERNEL, EVENT = lib.TYPE_PROGRAM, lib.TYPE_KERNEL, lib.TYPE_EVENT
    SVM, USM, COMMAND_BUFFER = lib.TYPE_SVM, lib.TYPE_USM, lib.TYPE_COMMAND_BUFFER
    MAPPING, BACKLOG, LAUNCHES = lib.KIND_MAPPING, lib.KIND_BACKLOG, lib.KIND_LAUNCHES


class LinkKind(IntEnum):
    RETAINED, RELEASED, HOLDS = lib.LINK_RETAINED, lib.LINK_RELEASED, lib.LINK_HOLDS
    LAUNCHED = lib.LINK_LAUNCHED


class IncidentKind(IntEnum):
    OVER_RELEASE, USE_AFTER_RELEASE = lib.INCIDENT_OVER_RELEASE, lib.INCIDENT_USE_AFTER_RELEASE
    RELEASED_ARGUMENT, UNKNOWN_HANDLE = lib.INCIDENT_RELEASED_ARGUMENT, lib.INCIDENT_UNKNOWN_HANDLE
    FAILED_CALL, FAILED_COMMAND = lib.INCIDENT_FAILED_CALL, lib.INCIDENT_FAILED_COMMAND
    OVER_LIMIT, BUILD = lib.INCIDENT_OVER_LIMIT, lib.INCIDENT_BUILD
    DOUBTFUL_COPY = lib.INCIDENT_DOUBTFUL_COPY
    FREED_IN_USE = lib.INCIDENT_FREED_IN_USE
    RACE, USED_WHILE_MAPPED = lib.INCIDENT_RACE, lib.INCIDENT_USED_WHILE_MAPPED
    ARGUMENT_REPLACED, UNWRITTEN = lib.INCIDENT_ARGUMENT_REPLACED, lib.INCIDENT_UNWRITTEN


class Involvement(IntEnum):
    NONE, NAMED, AS_VALUE = lib.INVOLVED_NONE, lib.INVOLVED_NAMED, lib.INVOLVED_AS_VALUE
    AS_ARGUMENT, BLOCK = lib.INVOLVED_AS_ARGUMENT, lib.INVOLVED_BLOCK
    MAPPING, NAMESAKE = lib.INVOLVED_MAPPING, lib.INVOLVED_NAMESAKE


class AccessMode(IntEnum):
    READ, MAY_WRITE, WRITE = lib.ACCESS_READ, lib.ACCESS_MAY_WRITE, lib.ACCESS_WRITE


class ExitPath(IntEnum):
    HANDLERS, IMMEDIATE = lib.EXIT_PATH_HANDLERS, lib.EXIT_PATH_IMMEDIATE


class Totals(Record):
    created = retained = released = ARRAY  # by object type
    calls = commands = launches = waits = plain_uses = plain_copies = INT
    objects = bytes = peak_bytes = peak_ns = now_ns = INT


class Object(Record):
    handle = number = type = function = size = offset = kernel_name = storage_number = INT
    references = holders = parent = origin = ordinal = pixel_bytes = set_arguments = INT
    created_call = created_stack = used_stack = created_ns = released_ns = INT
    command = command_row = idle_ns = placement = INT


class Objects(Object, Table[Object]):
    @property
    def own_bytes(self) -> Array:
        """An alias, such as a sub-buffer, has no storage of its own."""
        return np.where(self._data["flags"] & lib.OBJECT_ALIAS, 0, self.size.astype(np.int64))

    @property
    def is_open_mapping(self) -> Array:
        return np.asarray((self.type == Kind.MAPPING) & (self._data["state"] == lib.STATE_ALIVE))


class Links(Table[Record]):
    kind = owner = target = count = INT


class Series(Record):
    site = kind = name = count = bytes = created = largest = revisited = most_added_bytes = INT
    first_call = first_ns = last_ns = peak_count = peak_bytes = peak_ns = peak_call = INT
    commands_at_peak = launches_at_peak = waits_at_peak = revisited_at_peak = INT


class SeriesTable(Series, Table[Series]):
    def with_latest_peak(self) -> Self:
        """A copy whose peaks are the tops of the latest rises, even where a spike was higher."""
        rows = self._data.copy()
        for name in ("count", "bytes", "ns", "call"):
            rows[f"peak_{name}"] = rows["latest_peak"][name]
        for name in ("commands", "launches", "waits", "revisited"):
            rows[f"{name}_at_peak"] = rows["latest_peak"][name]
        return type(self)(rows)


class Origin(Record):
    series = stack = created_stack = function = count = bytes = created = created_bytes = INT
    last_call = last_revisit_call = count_at_peak = bytes_at_peak = INT
    count_at_series_peak = bytes_at_series_peak = rising_calls_at_series_peak = INT
    count_at_latest_peak = bytes_at_latest_peak = rising_calls_at_latest_peak = INT
    replacements = lifecycle_ns = longest_ns = INT
    is_estimated = BOOL


class Origins(Origin, Table[Origin]): ...


class Placements(Table[Record]):
    origin = devices = total = bytes = peak_bytes = largest = rises = is_argument = INT


class Samples(Table[Record]):
    start_ns = end_ns = calls = commands = work_items = builds = launches = waits = INT
    bytes = most_bytes = most_backlog_bytes = INT


class Points(Table[Record]):
    series = sample = count = least_count = most_count = bytes = least_bytes = most_bytes = INT


class Efforts(Table[Record]):
    calls = work_items = moved_bytes = allocated_bytes = INT


class Iterations(Table[Record]):
    stack = number = call = start_ns = interval_ns = duration_ns = INT

    @property
    def before(self) -> Efforts:
        return Efforts(self._data["before"])


class StackTallies(Table[Record]):
    site = function = tid = calls = failures = estimated = total_ns = iterations = INT


class FunctionTallies(Table[Record]):
    calls = failures = estimated = moved_bytes = total_ns = longest_ns = INT


class DeviceTally(Record):
    stack = kernel_name = function = commands = measured = faked = INT
    moved_bytes = total_ns = longest_ns = INT


class DeviceTallies(DeviceTally, Table[DeviceTally]): ...


class KernelSamples(Table[Record]):
    tally = tid = number = call = duration_ns = INT


class DeviceSpans(Table[Record]):
    call = tid = stack = function = kernel_name = queue = moved_bytes = INT
    enqueued_ns = start_ns = duration_ns = INT


class Enqueued(Record):
    """What is said of any command."""

    function = queue = stack = kernel_name = INT

    @property
    def call(self) -> str:
        return function_name(self.function)

    @property
    def is_launch(self) -> bool:
        return self.function in FUNCTIONS and Trait.LAUNCHES in FUNCTIONS[self.function].traits


class Access(Enqueued):
    object = parameters = argument = mode = INT


class IncidentRecord(Record):
    kind = function = stack = status = type = created_stack = released_stack = hash = INT
    count = first_call = first_ns = last_ns = total_ns = context_changes = devices = name = INT
    size = smallest_size = largest_size = live_bytes = largest_granted = INT
    flags = alignment = query = index = names_nothing = is_certain = cause = INT
    earlier_stack = earlier_name = offset = INT
    is_unrestricted = BOOL
    object_numbers = Field[Array]("examples")

    @property
    def earlier(self) -> Access:
        return Access(self._data["earlier"])

    @property
    def later(self) -> Access:
        return Access(self._data["later"])


class Incidents(IncidentRecord, Table[IncidentRecord]): ...


class Involved(Record):
    incident_call = note = how = new_pixel_bytes = refused_arguments = parent_number = INT
    context_number = devices = context_created_stack = context_released_stack = INT

    @property
    def object(self) -> Object:
        return Object(self._data["object"])

    @property
    def flags(self) -> int:
        return int(self._data["memory"]["flags"])

    @property
    def image_type(self) -> int:
        return int(self._data["memory"]["image_type"])

    @property
    def image_format(self) -> tuple[int, int]:
        channel_type, order = divmod(int(self._data["memory"]["image_format"]), 1 << 32)
        return order, channel_type

    @property
    def extent(self) -> list[int]:
        return list(self._data["memory"]["extent"].tolist())

    @property
    def is_buffer(self) -> bool:
        """Not where it is shared with another API, whose size and kind are unknown."""
        creator = function_name(self.object.function)
        return creator.startswith(("clCreateBuffer", "clCreateSubBuffer"))


class InvolvedTable(Involved, Table[Involved]): ...


class HostMemory(Table[Record]):
    """Samples of a process's anonymous memory."""

    time_ns = bytes = INT
