"""rebuild: the same source is built again and again."""

from collections import Counter
from collections.abc import Sequence

from clshim import units
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, calls_in, finding_of, incidents_of
from clshim.model.model import Model
from clshim.trace.layout import lib

LEAST_BUILDS = 3  # of one source, with the same options, for the same devices, in one process
WARNING_BUILDS = 5


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    builds: Counter[tuple[int, int]] = Counter()
    for process in model.processes:
        for incident in incidents_of(process, lib.INCIDENT_BUILD):
            builds[_program(incident)] += incident["count"]
    groups = by_site(
        model, lib.INCIDENT_BUILD, wanted=lambda it: builds[_program(it)] >= LEAST_BUILDS
    )
    return [_finding(group, max(builds[_program(it)] for it in group)) for group in groups]


def _program(incident: Incident) -> tuple[int, int]:
    return incident.process.number, incident["hash"]


def _finding(group: list[Incident], most_builds: int) -> Finding:
    count, total_ns = calls_in(group), sum(incident["total_ns"] for incident in group)
    sources = len({incident["hash"] for incident in group})
    what = "the same source" if sources == 1 else f"the same {sources:,} sources"
    advice = "Build each program once, and keep it and its kernels for reuse."
    if any(incident["context_changes"] for incident in group):
        advice = "Keep one context, and build each program in it once."
    finding = finding_of(
        group,
        "rebuild",
        Severity.WARNING if most_builds >= WARNING_BUILDS else Severity.NOTE,
        f"{group[0].call} ran {units.counted(count, 'build')} of {what}, taking "
        f"{units.duration(total_ns)} in all.",
        advice,
    )
    finding.evidence = [
        f"One source was built {most_builds:,} times in one process, with the same options and for "
        "the same devices."
    ]
    finding.details = {"seconds": total_ns / 1e9, "sources": sources}
    return finding
