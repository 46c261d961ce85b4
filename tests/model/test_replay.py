"""The replay against a slow, plain model, on random calls and across chunk boundaries."""

from collections import Counter
from dataclasses import dataclass

from handmade import write_trace
from hypothesis import given, settings
from hypothesis import strategies as st

from clshim.model.model import Model
from clshim.model.retention import holdings
from clshim.model.timelines import timeline
from clshim.trace.format.layout import lib

MEM, CONTEXT = lib.TYPE_MEM, lib.TYPE_CONTEXT
HANDLES = st.integers(1, 6)  # few, so that they are reused, and used when dead


@dataclass(eq=False)
class Memory:
    number: int
    size: int
    parent: "Memory | None"
    references: int = 1


class PlainModel:
    """Makes the calls that a driver would allow, and works out everything anew after each."""

    def __init__(self):
        self.calls = [("clCreateContext", [(lib.ACTION_CREATE | CONTEXT, 99)])]
        self.everything, self.by_handle = [], {}
        self.tally = Counter()
        self.peak = 0

    def live(self):
        return [memory for memory in self.everything if memory.references]

    def alive(self):
        return {*self.live(), *(memory.parent for memory in self.live() if memory.parent)}

    def bytes(self):
        return sum(memory.size for memory in self.alive() if not memory.parent)

    def create(self, handle, size, parent_handle):
        parent = self.by_handle.get(parent_handle)
        if self.by_handle.get(handle) in self.alive():
            return
        made = [(lib.ROLE_SIZE, size), (lib.ACTION_CREATE | MEM, handle)]
        if parent and parent.references and not parent.parent:
            self.calls.append(
                ("clCreateSubBuffer", [(lib.ACTION_HOLD | MEM, parent_handle), *made])
            )
        else:
            parent = None
            self.calls.append(("clCreateBuffer", [(lib.ACTION_HOLD | CONTEXT, 99), *made]))
        self.by_handle[handle] = Memory(len(self.everything) + 1, size, parent)
        self.everything.append(self.by_handle[handle])
        self.peak = max(self.peak, self.bytes())

    def change(self, handle, step):
        memory = self.by_handle.get(handle)
        function, action = {
            1: ("clRetainMemObject", lib.ACTION_RETAIN),
            -1: ("clReleaseMemObject", lib.ACTION_RELEASE),
        }[step]
        self.calls.append((function, [(action | MEM, handle)]))
        if memory and not memory.references:
            self.tally["use-after-release" if step > 0 else "over-release"] += 1
        if memory and (memory.references or (step > 0 and memory in self.alive())):
            memory.references += step
            self.tally["retained" if step > 0 else "released"] += 1

    def use(self, handles):
        self.calls.append(
            ("clEnqueueMigrateMemObjects", [(lib.ACTION_USE | MEM, h) for h in handles])
        )
        known = [self.by_handle[handle] for handle in handles if handle in self.by_handle]
        self.tally["use-after-release"] += any(not memory.references for memory in known)


STEPS = st.one_of(
    st.tuples(st.just("create"), HANDLES, st.integers(1, 1 << 33), HANDLES),
    st.tuples(st.just("change"), HANDLES, st.sampled_from([-1, -1, -1, 1])),
    st.tuples(st.just("use"), st.lists(HANDLES, max_size=13)),
)


@settings(max_examples=300)
@given(st.lists(STEPS, min_size=10, max_size=80), st.integers(1, 9))
def test_the_replay_agrees_with_a_plain_model(tmp_path_factory, steps, records_per_read):
    plain = PlainModel()
    for method, *arguments in steps:
        getattr(plain, method)(*arguments)
    [process] = Model(write_trace(tmp_path_factory.mktemp("trace"), plain.calls)).processes
    read = sum(len(chunk.calls) for chunk in process.read(records_per_read))

    tables, incidents = process.tables, process.tables.incidents
    assert (read, process.has_exited) == (len(plain.calls), True)
    assert plain.tally == Counter(
        {
            "retained": tables.totals["retained"][MEM],
            "released": tables.totals["released"][MEM],
            "over-release": incidents["count"][
                incidents["kind"] == lib.INCIDENT_OVER_RELEASE
            ].sum(),
            "use-after-release": incidents["count"][
                incidents["kind"] == lib.INCIDENT_USE_AFTER_RELEASE
            ].sum(),
        }
    )
    held = holdings(tables)
    live = tables.objects[held.live][1:]  # after the context
    assert live[["number", "references"]].tolist() == [
        (m.number, m.references) for m in plain.live()
    ]
    assert held.bytes.sum() == tables.totals["bytes"] == plain.bytes()
    assert tables.totals["peak_bytes"] == tables.origins["bytes_at_peak"].sum() == plain.peak
    assert timeline(tables, MEM).most_bytes.max() == plain.peak


def test_memory_for_released_handles_is_bounded(tmp_path):
    handles = range(1, 300_001)
    create, release = lib.ACTION_CREATE | lib.TYPE_EVENT, lib.ACTION_RELEASE | lib.TYPE_EVENT
    calls = [
        call
        for handle in handles
        for call in [
            ("clCreateUserEvent", [(create, handle)]),
            ("clReleaseEvent", [(release, handle)]),
        ]
    ]
    [process] = Model(write_trace(tmp_path, calls)).replay().processes
    assert process.tables.totals["released"][lib.TYPE_EVENT] == len(handles)
    assert len(process.tables.objects) < len(handles)
    assert len(process.tables.incidents) == 0
