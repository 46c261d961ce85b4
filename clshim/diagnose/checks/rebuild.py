"""rebuild: the same source is built again and again."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from clshim import units
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, calls_in, finding_of, incidents_of
from clshim.diagnose.trends.heap_growth import is_sampled, kept_by_builds
from clshim.model.model import Model
from clshim.model.tables import IncidentKind

LEAST_BUILDS = 3  # of one source, with the same options, for the same devices, in one process
WARNING_BUILDS = 5


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups, most_builds = defaultdict[int, list[Incident]](list), Counter[int]()
    for builds in _by_source(model):
        if calls_in(builds) >= LEAST_BUILDS:
            # The line that built it once, at the start, is not the one to blame.
            builds.sort(key=lambda incident: -incident.count)
            site = builds[0].process.site_id(builds[0].stack)
            groups[site] += builds
            most_builds[site] = max(most_builds[site], calls_in(builds))
    return [_finding(group, most_builds[site]) for site, group in groups.items()]


def _by_source(model: Model) -> list[list[Incident]]:
    builds = defaultdict(list)
    for process in model.processes:
        for incident in incidents_of(process, IncidentKind.BUILD):
            builds[process.number, incident.hash].append(incident)
    return list(builds.values())


def _finding(group: list[Incident], most_builds: int) -> Finding:
    count, total_ns = calls_in(group), sum(incident.total_ns for incident in group)
    sources = len({incident.hash for incident in group})
    what = "the same source" if sources == 1 else f"the same {sources:,} sources"
    advice = "Build each program once, and keep it and its kernels for reuse."
    if any(incident.context_changes for incident in group):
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
    if sampled := {incident.process for incident in group if is_sampled(incident.process)}:
        finding.bytes = sum(_kept_bytes([i for i in group if i.process is p]) for p in sampled)
        finding.evidence.append(
            f"The repeated builds kept about {units.size(finding.bytes)} of host memory."
            if finding.bytes
            else "The repeated builds kept too little host memory to measure."
        )
    return finding


def _kept_bytes(builds: list[Incident]) -> int:
    ended_ns = max(each.last_ns + 2 * each.total_ns // each.count for each in builds)
    return kept_by_builds(builds[0].process, {each.stack for each in builds}, ended_ns)
