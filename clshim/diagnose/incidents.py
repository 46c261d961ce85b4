"""The replay's incidents, gathered by the line that caused them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from clshim.diagnose.finding import Finding, Severity, Subject
from clshim.diagnose.stacks import StackTally
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.model.tables import IncidentRecord
from clshim.opencl.functions import FUNCTIONS, Trait, function_name
from clshim.opencl.types import OBJECT_TYPES
from clshim.trace.symbols.frames import Frame

MOST_EXAMPLES = 5


class Incident(IncidentRecord):
    """Like calls from one stack, counted together, and the process that made them."""

    def __init__(self, process: Process, record: IncidentRecord) -> None:
        super().__init__(record)
        self.process = process

    @property
    def call(self) -> str:
        return function_name(self.function)

    @property
    def traits(self) -> Trait:
        return FUNCTIONS[self.function].traits if self.function in FUNCTIONS else Trait(0)

    @property
    def object_type(self) -> str | None:
        return OBJECT_TYPES[self.type] if self.type < len(OBJECT_TYPES) else None

    @property
    def examples(self) -> list[str]:
        numbers = filter(None, self.object_numbers.tolist())
        return [self.process.object_name(self.object_type or "", number) for number in numbers]

    def site(self, stack: int | None = None) -> Frame | None:
        return self.process.site(self.stack if stack is None else stack)


def incidents_of(process: Process, *kinds: int) -> Iterator[Incident]:
    rows = process.incidents
    return (Incident(process, record) for record in rows[np.isin(rows.kind, kinds)])


def by_site(
    model: Model,
    *kinds: int,
    wanted: Callable[[Incident], bool] = lambda _: True,
    by_type: bool = True,
) -> list[list[Incident]]:
    """A list for each site and object type, each in the order of happening."""
    groups = defaultdict(list)
    for process in model.processes:
        for incident in filter(wanted, incidents_of(process, *kinds)):
            site = process.site_id(incident.stack)
            groups[site, by_type and incident.object_type].append(incident)
    return list(groups.values())


def calls_in(group: list[Incident]) -> int:
    return sum(incident.count for incident in group)


def counts_by(group: list[Incident], key: Callable[[Incident], str]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for incident in group:
        counts[key(incident)] += incident.count
    return dict(counts.most_common())


def finding_of(
    group: list[Incident], kind: str, severity: Severity, message: str, advice: str
) -> Finding:
    """With all that the incidents themselves say. The first gives the call."""
    tally = StackTally()
    for incident in group:
        tally.add("called", incident.process, incident.stack, incident.count)
    for role in ("created", "released"):
        for incident in group:
            if stack := incident.created_stack if role == "created" else incident.released_stack:
                tally.add(role, incident.process, stack, incident.count)
    firsts = {incident.process.number: incident for incident in reversed(group)}
    examples = dict.fromkeys(name for i in group[:MOST_EXAMPLES] for name in i.examples)
    return Finding(
        kind,
        severity,
        message,
        advice,
        object=group[0].object_type,
        count=calls_in(group),
        call=group[0].call,
        site=group[0].site(),
        examples=list(examples)[:MOST_EXAMPLES],
        stacks=tally.stacks(),
        subjects=[
            Subject(number, stack=first.stack, time_ns=first.first_ns)
            for number, first in sorted(firsts.items())
        ],
    )
