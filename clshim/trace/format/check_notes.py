"""The notes that `clshim trace --check` adds. csrc/check_notes.h gives their layout."""

import enum
import os
from collections import Counter
from typing import NamedTuple

import numpy as np

from clshim.trace.format.layout import dtype_of, lib, unpack


class ParameterUse(enum.IntEnum):
    UNKNOWN = lib.PARAMETER_UNKNOWN
    VALUE = lib.PARAMETER_VALUE
    READ_ONLY = lib.PARAMETER_READ_ONLY
    READ_WRITE = lib.PARAMETER_READ_WRITE
    WRITE_ONLY = lib.PARAMETER_WRITE_ONLY


class FaultKind(enum.IntEnum):
    OVERRUN = lib.FAULT_OVERRUN
    CHANGED_READ_ONLY = lib.FAULT_CHANGED_READ_ONLY
    READS_WRITE_ONLY = lib.FAULT_READS_WRITE_ONLY


class CheckedObject(enum.IntEnum):
    BUFFER = lib.CHECKED_BUFFER
    SUB_BUFFER = lib.CHECKED_SUB_BUFFER
    SVM = lib.CHECKED_SVM
    IMAGE = lib.CHECKED_IMAGE


class FaultFlag(enum.IntFlag):
    FILLS_ZONE_BEFORE = lib.FAULT_FILLS_ZONE_BEFORE
    FILLS_ZONE_AFTER = lib.FAULT_FILLS_ZONE_AFTER
    AMONG_SEVERAL_LAUNCHES = lib.FAULT_AMONG_SEVERAL_LAUNCHES


# Each completes "3 checks were skipped: 3 ...".
SKIP_REASONS = {
    lib.SKIP_HOST_MEMORY: "on the program's own memory (CL_MEM_USE_HOST_PTR)",
    lib.SKIP_IMAGE: "on images",
    lib.SKIP_NO_GUARDS: "on memory that could not be given guard zones",
    lib.SKIP_IN_USE: "on bytes that another argument, command or mapping could write",
    lib.SKIP_SAMPLED: "between samples of a long loop",
    lib.SKIP_PARTIAL: "on the middle of a large read-only buffer",
    lib.SKIP_SEVERAL_DEVICES: "on memory that several devices share",
    lib.SKIP_UNKNOWN_PARAMETER: "on parameters that the driver would not describe",
    lib.SKIP_UNSEEN_LAUNCH: "on command buffers or on kernels of unknown origin",
    lib.SKIP_ALREADY_OVERRUN: "right behind an overrun of the same memory",
    lib.SKIP_LIMIT: "while too many were pending",
    lib.SKIP_FAILED: "on commands that failed",
    lib.SKIP_USER_EVENT: "on launches that a user event could cancel",
    lib.SKIP_HEAP_UNSEEN: "on freeing host memory, under AddressSanitizer or a built-in malloc",
    lib.SKIP_HOST_CONTENTS: "on changes to host memory that kernels may reach",
    lib.SKIP_UNFINISHED: "on launches that had not finished at exit",
}


class Parameter(NamedTuple):
    use: ParameterUse
    address_space: int  # CL_KERNEL_ARG_ADDRESS_*, or 0
    name: str
    type: str  # such as "float4*"


class FaultSubject(NamedTuple):
    kind: FaultKind
    object: CheckedObject
    launch_stack: int
    created_stack: int
    kernel: int  # a text's id
    parameters: int
    argument: int | None  # None for SVM that the kernel reaches indirectly
    is_contended: bool


class Fault(NamedTuple):
    subject: FaultSubject
    launches: int
    flags: FaultFlag
    size: int
    work_items: int
    bytes_before: int
    bytes_after: int
    changed_offset: int


class Undestroyed(NamedTuple):
    created_stack: int
    last_stack: int
    last_function: int
    objects: int
    bytes: int
    destroyed_alike: int


class CheckNotes:
    KINDS = (lib.NOTE_PARAMETERS, lib.NOTE_FAULT, lib.NOTE_CHECK_TOTALS, lib.NOTE_UNDESTROYED)

    def __init__(self) -> None:
        self.parameters: dict[int, tuple[Parameter, ...]] = {}  # by a launch's ROLE_PARAMETERS
        self.faults: dict[FaultSubject, Fault] = {}
        self.made = 0
        self.peak_overhead = 0  # the bytes that the checks themselves took, at most
        self.skipped: Counter[str] = Counter()  # by reason
        self.undestroyed: list[Undestroyed] = []
        self.destroyed = 0
        self.is_undestroyed_final = False

    def add(self, kind: int, note: bytes) -> None:
        """ValueError for a damaged note."""
        if kind == lib.NOTE_PARAMETERS:
            head, rest = unpack("id_note", note)
            self.parameters[int(head["id"])] = tuple(
                Parameter(ParameterUse(use), space, os.fsdecode(name), os.fsdecode(type_name))
                for use, space, name, type_name in np.frombuffer(
                    rest, dtype_of("parameter_facts")
                ).tolist()
            )
        elif kind == lib.NOTE_FAULT:
            self._add_fault(note)
        elif kind == lib.NOTE_CHECK_TOTALS:
            totals, _ = unpack("check_totals_note", note)
            self.made, self.skipped = int(totals["made"]), Counter()
            self.peak_overhead = int(totals["peak_overhead"])
            for reason in np.flatnonzero(totals["skipped"]).tolist():
                why = SKIP_REASONS.get(reason, "for reasons that a later clshim knows")
                self.skipped[why] += int(totals["skipped"][reason])
        else:
            head, rest = unpack("undestroyed_note", note)
            groups = np.frombuffer(rest, dtype_of("undestroyed_group"))
            self.undestroyed = [Undestroyed(*group) for group in groups.tolist()]
            self.destroyed = int(head["destroyed"])
            self.is_undestroyed_final = bool(head["is_final"])

    def _add_fault(self, note: bytes) -> None:
        fields, launches, flags, *measures = unpack("fault_note", note)[0].tolist()
        kind, checked, launch, created, kernel, parameters, argument, is_contended = fields
        subject = FaultSubject(
            FaultKind(kind),
            CheckedObject(checked),
            launch,
            created,
            kernel,
            parameters,
            None if argument == lib.INDIRECT_ARGUMENT else argument,
            bool(is_contended),
        )
        if subject not in self.faults or self.faults[subject].launches <= launches:
            self.faults[subject] = Fault(subject, launches, FaultFlag(flags), *measures)
