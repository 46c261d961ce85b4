"""What every output is made from."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from clshim.diagnose.diagnose import diagnose
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.owners import group_by_owner
from clshim.gate.baseline import excuse
from clshim.gate.baseline_file import Baseline
from clshim.gate.gate import suppress
from clshim.gate.stack_patterns import SourceOf
from clshim.gate.suppressions import SKIP, Suppression
from clshim.model.model import Model
from clshim.model.process import Process
from clshim.trace.symbols.frames import Frame


@dataclass
class Report:
    model: Model
    findings: list[Finding]  # worst first
    suppressed: list[Finding] = field(default_factory=list)
    unused_suppressions: list[str] = field(default_factory=list)
    skips: list[Suppression] = field(default_factory=list)

    @cached_property
    def alarms(self) -> list[Finding]:
        """Its errors and warnings."""
        return [finding for finding in self.findings if finding.severity > Severity.NOTE]

    @property
    def command(self) -> list[str]:
        """What was traced, or nothing where that is unknown."""
        commands = [run.command for run in self.model.runs]
        commands += [process.header.command for process in self.model.processes[:1]]
        return commands[0] if commands else []

    def processes_of(self, finding: Finding) -> list[Process]:
        numbers = sorted({subject.process for subject in finding.subjects})
        return [self.model.processes[number - 1] for number in numbers]

    def source_line(self, finding: Finding) -> str | None:
        """The text of the line at the finding's site."""
        parts = [process.part for process in self.processes_of(finding)] or self.model.parts
        lines = (part.symbols.source_line(finding.site) for part in parts if finding.site)
        return next(filter(None, lines), None)


def make_report(model: Model, suppressions: list[Suppression]) -> Report:
    """Diagnose a replayed model."""
    patterns = [each for each in suppressions if each.kind != SKIP]
    outcome = suppress(diagnose(model), patterns, sources_of(model))
    skips = [each for each in dict.fromkeys(suppressions) if each.kind == SKIP]
    unused = [str(each) for each in outcome.unused]
    return Report(model, group_by_owner(outcome.kept), outcome.suppressed, unused, skips)


def with_baseline(report: Report, baseline: Baseline | None) -> Report:
    """What the baseline excuses counts as suppressed."""
    if baseline is None:
        return report
    kept, excused = excuse(baseline, report.model, report.findings)
    return replace(report, findings=kept, suppressed=report.suppressed + excused)


def sources_of(model: Model) -> SourceOf:
    @cache
    def source_of(frame: Frame) -> str | None:
        return next(filter(None, (part.symbols.source_line(frame) for part in model.parts)), None)

    return source_of
