"""Runs every diagnosis."""

from clshim.diagnose.checks import (
    backlog,
    crash,
    failed_allocation,
    failed_call,
    growth,
    host_growth,
    incomplete,
    leak,
    no_calls,
    open_mapping,
    over_limit,
    over_release,
    rebuild,
    slowdown,
    unjudged,
    use_after_fork,
    use_after_release,
)
from clshim.diagnose.finding import UNSEEN_KINDS, Finding
from clshim.model.model import Model

# Each sees the findings of those before it, so that one cause gives one finding.
DIAGNOSES = (
    over_release.find,
    use_after_release.find,
    use_after_fork.find,
    failed_allocation.find,
    leak.find,
    open_mapping.find,
    over_limit.find,
    failed_call.find,
    rebuild.find,
    growth.find,
    backlog.find,
    slowdown.find,
    host_growth.find,
    crash.find,
    unjudged.find,
    incomplete.find,
    no_calls.find,
)
_FATAL_FIRST = ("crash", "over-release", "use-after-release", "use-after-fork", "failed-allocation")


def diagnose(model: Model) -> list[Finding]:
    """The findings of a replayed model, worst first."""
    findings: list[Finding] = []
    for find in DIAGNOSES:
        forks = [finding for finding in findings if finding.kind == "use-after-fork"]
        findings += [
            finding
            for finding in find(model, findings)
            if not any(use_after_fork.explains(fork, finding) for fork in forks)
        ]
    return sorted(findings, key=_rank)


def _rank(finding: Finding) -> tuple[int, ...]:
    leading = (*_FATAL_FIRST, *UNSEEN_KINDS)
    kind = leading.index(finding.kind) if finding.kind in leading else len(leading)
    return -finding.severity, kind, -(finding.bytes or 0), -(finding.count or 0)
