"""over-limit: the driver accepted a size over the device's stated limit."""

from collections.abc import Sequence

from clshim import units
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, by_site, finding_of
from clshim.diagnose.limits import Request
from clshim.diagnose.wording import exact_size
from clshim.model.model import Model
from clshim.trace.layout import lib


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    groups = by_site(model, lib.INCIDENT_OVER_LIMIT, wanted=lambda it: bool(Request(it).pieces))
    return [_finding(group) for group in groups]


def _finding(group: list[Incident]) -> Finding:
    request = Request(group[0])
    assert request.device
    finding = finding_of(
        group,
        "over-limit",
        Severity.WARNING,
        f"{group[0].call} was granted {exact_size(request.size)}, though the device allows only "
        f"{units.size(request.device.max_allocation)} in one allocation.",
        f"{request.splitting()}: other drivers refuse such a size.",
    )
    finding.bytes = request.size
    finding.evidence, finding.details = request.limits(), request.details()
    return finding
