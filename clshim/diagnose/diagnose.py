"""Runs every check."""

from clshim.diagnose.attribution import attribute
from clshim.diagnose.checks import use_after_fork
from clshim.diagnose.finding import Finding
from clshim.diagnose.identity import identify
from clshim.diagnose.kinds import KINDS, Rule
from clshim.model.model import Model

# These rest on objects, counts and incidents alone, which a snapshot holds.
_IN_FOLDED_WINDOWS = {"leak", "open-mapping", "over-release", "use-after-release", "over-limit"}
_IN_FOLDED_WINDOWS |= {"failed-allocation", "failed-call", "rebuild", "use-after-fork", "crash"}
_IN_FOLDED_WINDOWS |= {"incomplete", "no-calls"}


def diagnose(model: Model) -> list[Finding]:
    """The findings of a replayed model, worst first."""
    findings: list[Finding] = []
    for kind in KINDS.values():
        if can_check(kind, model):
            findings += use_after_fork.unexplained(kind.check.find(model, findings), findings)
    for finding in findings:
        attribute(finding, model)
    identify(model, findings)
    return sorted(findings, key=_rank)


def can_check(kind: Rule, model: Model) -> bool:
    if model.is_folded_window and kind.name not in _IN_FOLDED_WINDOWS:
        return False
    if kind.option and model.window and model.window.options:
        return False  # what the shim checks under an option, it sums up over the whole run
    return not kind.option or bool(kind.check.was_recorded(model))


def _rank(finding: Finding) -> tuple[int, ...]:
    return -finding.severity, finding.rule.rank, -(finding.bytes or 0), -(finding.count or 0)
