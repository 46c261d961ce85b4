"""A stretch of a running process's calls, judged as if it were a whole run."""

from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.tables import HostMemory
from clshim.trace.format.calls import Chunk
from clshim.trace.format.check_notes import Fault
from clshim.trace.format.format2 import Format2Reader
from clshim.trace.format.header import read_header
from clshim.trace.format.heap_notes import HostFault
from clshim.trace.format.layout import Rows
from clshim.trace.parts import Part
from clshim.trace.symbols.symbol_cache import SymbolCache


class Source:
    """One process's file, with what its excerpts share: the reader, the notes and the names."""

    def __init__(self, path: Path) -> None:
        self.model = Model(path.parent)
        storage = self.model.storage
        part = Part("", None, SymbolCache(storage, "", just_ended=True), [path.name])
        self.reader = Format2Reader(storage, path.name, read_header(storage, path.name), None)
        self.process = Process(self.reader, part, self.model.sites)


def call_indices(chunk: Chunk, tid: int | None = None) -> Rows:
    """The calls' numbers within the process: of all, or of one thread's."""
    indices: Rows = chunk.calls["index"]
    return indices.copy() if tid is None else indices[chunk.calls["tid"] == tid]


class Excerpt(Process):
    """It knows only the calls that it is fed, so older objects are simply unknown to it."""

    def __init__(self, source: Source) -> None:
        super().__init__(copy(source.reader), source.process.part, source.process.sites)
        self.stacks = source.process.stacks
        self.is_excerpt = True
        # Handles that it did not see being made prove nothing about a fork.
        self.reader.header = replace(self.header, forked=False, stopped=None)
        self._source = source
        self._known_stacks = {0}
        self._earlier_host_faults = dict(self.notes.heap.host_faults)
        self._earlier_launches = {f.subject: f.launches for f in source.process.kernel_faults}

    def feed(self, chunk: Chunk) -> None:
        self._replay(Chunk(chunk.calls, chunk.operands.copy()))  # a replay writes to them

    def as_model(self) -> Model:
        model = copy(self._source.model)
        model.parts, model.processes, model.unreadable = [self.part], [self], []
        return model

    @property
    def held(self) -> Rows:
        """The rows of the objects and mappings that it has left so far."""
        return np.flatnonzero((self.objects.references > 0) | self.objects.is_open_mapping)

    @property
    def kernel_faults(self) -> list[Fault]:
        """Those of its own launches. The notes hold the whole run's totals."""
        own = (
            each
            for each in super().kernel_faults
            if each.subject.launch_stack in self._known_stacks
        )
        since = (
            f._replace(launches=f.launches - self._earlier_launches.get(f.subject, 0)) for f in own
        )
        return [each for each in since if each.launches]

    @property
    def host_faults(self) -> list[HostFault]:
        """Those of its own commands."""
        earlier = {number: fault.commands for number, fault in self._earlier_host_faults.items()}
        since = (
            fault._replace(commands=fault.commands - earlier.get(number, 0))
            for number, fault in self.notes.heap.host_faults.items()
        )
        return [f for f in since if f.commands and f.command_stack in self._known_stacks]

    @property
    def host_memory(self) -> HostMemory:
        """None, since the launcher's samples are of the whole run."""
        return HostMemory(np.empty(0, [("time_ns", np.int64), ("bytes", np.int64)]))

    def _new_stacks(self, chunk: Chunk) -> list[int]:
        """Only those that it uses, or each excerpt would cost more than the one before."""
        stacks = set(np.unique(chunk.calls["stack"]).tolist()) - self._known_stacks
        self._known_stacks |= stacks
        return list(stacks)
