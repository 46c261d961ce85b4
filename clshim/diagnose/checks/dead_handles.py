"""What over-release and use-after-release share: calls on a handle with no reference left."""

import re
from functools import cache

from clshim.diagnose.incidents import Incident, by_site, incidents_of
from clshim.diagnose.wording import listed, place
from clshim.model.model import Model
from clshim.model.process import Ending, Process
from clshim.model.tables import IncidentKind
from clshim.opencl.errors import error_name
from clshim.opencl.types import OBJECT_TYPES

_MAY_CREATE = re.compile("Create|Alloc|Import|Enqueue|Clone|Link")


def proven(model: Model, *kinds: int) -> list[list[Incident]]:
    """A creator that we do not know may hand out an old address again. Where the process shows
    signs of one, a call that the driver accepted proves nothing."""
    doubted = cache(_doubted_types)
    return by_site(
        model,
        *kinds,
        wanted=lambda it: bool(it.is_certain) or it.type not in doubted(it.process),
    )


def _doubted_types(process: Process) -> set[int]:
    notes = process.notes
    has_unseen_calls = notes.unwrapped_functions or notes.deep_bound or notes.taken_calls
    # A call that was in flight when clshim attached may be such a creator.
    if (
        process.part.is_attached
        or has_unseen_calls
        or any(map(_MAY_CREATE.search, notes.unknown_functions))
    ):
        return set(range(len(OBJECT_TYPES)))
    if process.header.forked or process.is_excerpt:
        return set()  # its unknown handles are older than its record
    unknown = incidents_of(process, IncidentKind.UNKNOWN_HANDLE)
    return {incident.type for incident in unknown if not incident.status}


def life_story(group: list[Incident]) -> list[str]:
    created = listed(place(incident.site(incident.created_stack)) for incident in group)
    released = listed(place(incident.site(incident.released_stack)) for incident in group)
    return [f"Created in {created}; the last reference went in {released}.", _outcome(group)]


def _outcome(group: list[Incident]) -> str:
    for incident in group:
        process = incident.process
        in_flight = {call.stack for call in process.in_flight}
        if incident.stack in in_flight and process.ending not in (Ending.RUNNING, Ending.DETACHED):
            return "The call never returned."
    if errors := [error_name(incident.status) for incident in group if incident.status]:
        return f"The driver answered {listed(errors)}."
    return "The driver accepted the call; it need not check handles."
