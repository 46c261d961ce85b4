"""Excuses the findings that an earlier report had, unless they have got worse."""

from dataclasses import replace

from clshim import units
from clshim.diagnose.finding import Finding
from clshim.diagnose.wording import listed
from clshim.gate.baseline_file import IN_BASELINE, Baseline
from clshim.gate.compare import Change, changes
from clshim.gate.matching import CallSites
from clshim.model.model import Model


def known_to(baseline: Baseline, model: Model, findings: list[Finding]) -> list[Change]:
    """The findings that it has too, each with its earlier self."""
    old_sites = CallSites.of_baseline(baseline)
    return changes(baseline.findings, old_sites, findings, CallSites.of_model(model))


def excuse(
    baseline: Baseline, model: Model, findings: list[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """Those that are new, worse or only notes, and those that are excused."""
    known = {id(change.new): change for change in known_to(baseline, model, findings)}
    kept, excused = [], []
    for finding in findings:
        change = known.get(id(finding))
        if change and not change.is_worse:
            excused.append(replace(finding, details=finding.details | {IN_BASELINE: True}))
        elif finding.severity:
            remark = _how_worse(change) if change else "The baseline does not have it."
            kept.append(replace(finding, evidence=[remark, *finding.evidence]))
        else:
            kept.append(finding)
    return kept, excused


def _how_worse(change: Change) -> str:
    old = change.old
    if change.new_callers:
        return f"The baseline has it, but not through {listed(change.new_callers)}."
    if factor := old.details.get(old.rule.factor):
        return f"It is worse than in the baseline, where the factor is {factor}."
    amounts = [units.counted(old.count, old.unit)] if old.count and old.unit else []
    amounts += [units.counted(old.bytes, "byte")] if old.bytes else []
    had = ", ".join([f"{old.severity}: {old.kind}", *amounts])
    return f"It is worse than in the baseline ({had})."
