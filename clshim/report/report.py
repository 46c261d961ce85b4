"""What every output is made from."""

from dataclasses import dataclass, field

from clshim.diagnose.finding import Finding
from clshim.model.model import Model


@dataclass
class Report:
    model: Model
    findings: list[Finding]  # worst first
    suppressed: list[Finding] = field(default_factory=list)
    unused_suppressions: list[str] = field(default_factory=list)
