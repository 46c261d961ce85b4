"""A trace's calls and objects as streams of flat NumPy arrays.

Each stream replays a model that has read nothing yet. Times are nanoseconds since the trace
began. Columns that stand for text hold numbers:

    process    `model.processes[process - 1]`
    type       `OBJECT_TYPES[type]`
    function   `function_name(function)`
    status     `error_name(status)`, or 0 for success
    kernel     `process.text(kernel)`, or 0 for none
    *site      `model.sites[site]`, or 0 for an unknown place
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from clshim.model.columns import Array
from clshim.model.model import Model, Progress
from clshim.model.process import Process
from clshim.query.batches import batches, sites_of
from clshim.trace.format.layout import lib

CALL = np.dtype(
    [
        ("process", np.int32),
        ("thread", np.uint32),  # the kernel's id for it
        ("function", np.uint16),
        ("start_ns", np.int64),
        ("duration_ns", np.int64),  # -1 where it never returned
        ("is_estimated", np.bool_),  # its duration is that of similar calls
        ("status", np.int32),
        ("bytes", np.uint64),  # that it asked to allocate, move or map
        ("kernel", np.uint32),  # the name of the one that it creates or uses
        ("site", np.int32),
    ]
)

OBJECT = np.dtype(
    [
        ("process", np.int32),
        ("type", np.uint8),
        ("number", np.int64),  # 12 for mem#12
        ("size", np.uint64),  # in bytes; 0 for types without one
        ("is_alias", np.bool_),  # its storage is another object's, as a sub-buffer's is
        ("kernel", np.uint32),  # a kernel's name
        ("function", np.uint16),  # that created it
        ("created_call", np.int64),  # that call's index
        ("created_ns", np.int64),
        ("released_ns", np.int64),  # -1 where the program still holds it
        ("references", np.uint32),  # that the program still holds
        ("site", np.int32),
        ("released_site", np.int32),  # of its last release, or 0
    ]
)

_MOST_ROWS = 1 << 15


def call_records(model: Model, progress: Progress | None = None) -> Iterator[Array]:
    """CALL rows, process by process, in the order of recording; calls in flight come last."""
    for batch in filter(len, batches(model, progress)):
        records = np.empty(len(batch), CALL)
        records["process"] = batch.process.number
        records["thread"], records["function"] = batch.threads, batch.functions
        records["start_ns"], records["duration_ns"] = batch.start_ns, batch.duration_ns
        records["is_estimated"] = batch.is_estimated
        records["status"], records["bytes"] = batch.statuses, batch.bytes
        records["kernel"], records["site"] = batch.kernel_names, batch.sites
        yield records


def object_records(model: Model, progress: Progress | None = None) -> Iterator[Array]:
    """OBJECT rows, process by process: first those that were deleted, roughly in that order, and
    then the rest in the order of creation. An array never mixes processes."""
    for process in model.processes:
        process.restart(logs_every_object=True)
    for process, chunks in groupby(model.read(progress), key=lambda pair: pair[0]):
        for _ in chunks:
            deleted = process.replay.table("deleted")
            yield from _in_order(process, deleted, np.arange(len(deleted)))
        left = process.replay.table("objects")
        is_object = (left["state"] == lib.STATE_ALIVE) & (left["type"] < lib.TYPE_COUNT)
        yield from _in_order(process, left, np.flatnonzero(is_object))


def _in_order(process: Process, objects: Array, rows: Array) -> Iterator[Array]:
    rows = rows[np.argsort(objects["created_call"][rows], kind="stable")]
    for first in range(0, len(rows), _MOST_ROWS):
        yield _object_rows(process, objects.take(rows[first : first + _MOST_ROWS]))


def _object_rows(process: Process, objects: Array) -> Array:
    records = np.empty(len(objects), OBJECT)
    for column in ("type", "number", "size", "function", "references"):
        records[column] = objects[column]
    for column in ("created_call", "created_ns", "released_ns"):
        records[column] = objects[column]
    records["process"] = process.number
    records["is_alias"] = objects["flags"] & lib.OBJECT_ALIAS
    records["kernel"] = np.where(objects["type"] == lib.TYPE_KERNEL, objects["kernel_name"], 0)
    records["site"] = sites_of(process, objects["created_stack"])
    released_stacks = np.where(objects["references"], 0, objects["released_stack"])
    records["released_site"] = sites_of(process, released_stacks)
    return records
