"""A trace's calls a batch at a time, with what each did to which objects."""

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import groupby

import numpy as np

from clshim.model.model import Model, Progress
from clshim.model.process import Process
from clshim.opencl.functions import FUNCTIONS, Trait
from clshim.trace.format.calls import Chunk
from clshim.trace.format.layout import Rows, lib
from clshim.trace.format.notes import Mark

TYPE_MASK = 0xFF - lib.ACTION_MASK  # of an operand's role
KERNEL_USED = lib.ACTION_USE | lib.TYPE_KERNEL
KERNEL_CREATED = lib.ACTION_CREATE | lib.TYPE_KERNEL


class Batch:
    """Consecutive calls of one process. The next batch overwrites them.

    `roles`, `objects` and `owners` have a value for each operand; the rest, for each call.
    """

    def __init__(self, process: Process, chunk: Chunk, marks: list[Mark]) -> None:
        self.process = process
        self.marks = marks  # that were set among these calls
        self.calls = chunk.calls
        self.operands = chunk.operands
        self.owners = chunk.owners()
        self.roles = chunk.operands["role"].copy()
        self.objects = chunk.operands["object"]
        self.kernel_names = np.zeros(len(self), np.uint64)  # ids for Process.text
        self.pixel_bytes = np.zeros(len(self), np.uint64)  # of the image that a call uses

    def __len__(self) -> int:
        return len(self.calls)

    def per_call(self, role: int, column: str = "value") -> Rows:
        """A column of each call's first operand in a role, or 0."""
        found = np.flatnonzero(self.roles == role)[::-1]
        values = np.zeros(len(self), np.uint64)
        values[self.owners[found]] = self.operands[column][found]
        return values

    def having(self, trait: Trait) -> Rows:
        chosen: Rows = _functions_having(trait)[self.calls["function"]]
        return chosen

    def gone(self, object_type: int) -> Rows:
        """The numbers of the objects whose last reference these calls drop."""
        releases = self.operands[self.roles == lib.ACTION_RELEASE | object_type]
        numbers: Rows = releases["object"][releases["references"] == 0]
        return numbers

    @cached_property
    def kernels(self) -> Rows:
        return self.per_call(KERNEL_USED, "object")

    @cached_property
    def succeeded(self) -> Rows:
        succeeded: Rows = (self.calls["status"] == 0) & (self.calls["duration_ns"] >= 0)
        return succeeded

    @cached_property
    def bytes(self) -> Rows:
        """What each call asks to allocate, move or map."""
        pixels = self.per_call(lib.ROLE_PIXELS) * self.pixel_bytes
        return np.where(pixels, pixels, self.per_call(lib.ROLE_SIZE))

    @cached_property
    def sites(self) -> Rows:
        return sites_of(self.process, self.calls["stack"])


def sites_of(process: Process, stacks: Rows) -> Rows:
    """Ids in `model.sites`. A damaged trace can name a stack that it never defined."""
    sites: Rows = process.replay.table("stacks")["site"]
    return sites[np.where(stacks < len(sites), stacks, 0)]


def batches(model: Model, progress: Progress | None = None) -> Iterator[Batch]:
    """Replay a model that has read nothing yet. Each process ends with its calls in flight."""
    for process, chunks in groupby(model.read(progress), key=lambda pair: pair[0]):
        details, marks, marks_given = _Details(), process.notes.marks, 0
        for _, chunk in chunks:
            yield details.added_to(Batch(process, chunk, marks[marks_given:]))
            marks_given = len(marks)
        if process.slots:
            yield details.added_to(Batch(process, process.slots, []))


@cache
def _functions_having(trait: Trait) -> Rows:
    chosen = np.zeros(1 << 16, bool)
    chosen[[number for number, function in FUNCTIONS.items() if function.traits & trait]] = True
    return chosen


class _Facts:
    """A number for each of some objects of one type, which come in the order of their creation."""

    def __init__(self) -> None:
        self.objects = np.zeros(1, np.uint64)
        self.values = np.zeros(1, np.uint64)

    def add(self, objects: Rows, values: Rows) -> None:
        if len(objects):
            self.objects = np.concatenate([self.objects, objects])
            self.values = np.concatenate([self.values, values])

    def rows(self, objects: Rows) -> Rows:
        rows = np.searchsorted(self.objects, objects, side="right") - 1
        return np.where(self.objects[rows] == objects, rows, 0)

    def forget(self, objects: Rows) -> None:
        rows = self.rows(objects)
        if rows.any():
            self.objects = np.delete(self.objects, rows[rows > 0])
            self.values = np.delete(self.values, rows[rows > 0])


class _Details:
    """Remembers what only an object's creation says: a kernel's name, an image's pixel size."""

    def __init__(self) -> None:
        self._names = _Facts()
        self._pixel_bytes = _Facts()

    def added_to(self, batch: Batch) -> Batch:
        self._name_kernels(batch)
        self._size_pixels(batch)
        return batch

    def _name_kernels(self, batch: Batch) -> None:
        names = self._names
        given = batch.per_call(lib.ROLE_NAME)
        created = np.flatnonzero((batch.roles == KERNEL_CREATED) & (batch.objects > 0))
        calls = batch.owners[created]
        after = np.minimum(created + 1, len(batch.roles) - 1)  # in a list, a name follows each
        is_listed = (batch.roles[after] == lib.ROLE_NAME) & (batch.owners[after] == calls)
        own = np.where(is_listed, batch.operands["value"][after], given[calls])
        names.add(batch.objects[created], own)

        is_clone = batch.having(Trait.CLONES)[calls]
        clones = names.rows(batch.objects[created[is_clone]])
        sources = names.rows(batch.kernels[calls[is_clone]])
        while (names.values[clones] != names.values[sources]).any():  # once for each generation
            names.values[clones] = names.values[sources]

        names_one = np.bincount(calls, minlength=len(batch)) <= 1
        batch.kernel_names = names.values[names.rows(batch.kernels)] | (given * names_one)
        names.forget(batch.gone(lib.TYPE_KERNEL))

    def _size_pixels(self, batch: Batch) -> None:
        images = self._pixel_bytes
        given = batch.per_call(lib.ROLE_PIXEL_BYTES)
        if given.any():
            created = batch.per_call(lib.ACTION_CREATE | lib.TYPE_MEM, "object")
            is_image = (given > 0) & (created > 0)
            images.add(created[is_image], given[is_image])
        if len(images.objects) > 1:
            used = np.flatnonzero(batch.roles == lib.ACTION_USE | lib.TYPE_MEM)
            sizes = images.values[images.rows(batch.objects[used])]
            np.maximum.at(batch.pixel_bytes, batch.owners[used], sizes)
            images.forget(batch.gone(lib.TYPE_MEM))
