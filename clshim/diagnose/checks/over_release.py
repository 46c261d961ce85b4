"""over-release: a release of a handle whose last reference is gone."""

from collections.abc import Sequence

from clshim.diagnose.checks.dead_handles import life_story, proven
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, calls_in, finding_of
from clshim.diagnose.wording import times
from clshim.model.model import Model
from clshim.model.tables import IncidentKind
from clshim.opencl.types import noun


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    return [_finding(group) for group in proven(model, IncidentKind.OVER_RELEASE)]


def _finding(group: list[Incident]) -> Finding:
    first = group[0]
    finding = finding_of(
        group,
        "over-release",
        Severity.ERROR,
        f"{first.call} was called {times(calls_in(group))} on an already released "
        f"{noun(first.object_type or '')}.",
        "Remove one of the two releases, or retain the handle where it gets a second owner. A C++ "
        "wrapper around a borrowed handle must retain it.",
    )
    finding.evidence = life_story(group)
    return finding
