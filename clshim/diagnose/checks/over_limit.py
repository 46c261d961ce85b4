"""over-limit: the driver accepted a size over the device's stated limit."""

from collections.abc import Sequence

from clshim import units
from clshim.diagnose.checks.limits import Cause, Request, is_probe
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, finding_of
from clshim.model.model import Model
from clshim.model.tables import IncidentKind


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    return [_finding(group) for group in by_site(model, IncidentKind.OVER_LIMIT, wanted=_is_over)]


def _is_over(incident: Incident) -> bool:
    request = Request(incident)
    return bool(request.negative_size() or request.pieces)


def _finding(group: list[Incident]) -> Finding:
    request = Request(group[0])
    negative = request.negative_size()
    cause = negative or Cause(
        f"it is {request.excess()}", f"{request.splitting()}: other drivers refuse such a size."
    )
    severity = Severity.NOTE if all(map(is_probe, group)) else Severity.WARNING
    finding = finding_of(
        group,
        "over-limit",
        Severity.ERROR if negative else severity,
        f"{group[0].call} was granted {units.size(request.size)}, though {cause.reason}.",
        cause.advice,
    )
    finding.bytes = None if negative else request.size
    finding.evidence = [f"It asked for {request.size:,} bytes.", *request.limits()]
    finding.inference, finding.details = cause.inference, request.details()
    return finding
