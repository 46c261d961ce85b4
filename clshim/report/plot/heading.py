"""The top of the figure: the run, the verdict and the worst findings."""

from clshim.diagnose.finding import Severity
from clshim.diagnose.wording import place
from clshim.report.coverage import coverage
from clshim.report.plot.lettering import BODY, CODE, HEADLINE, SMALL, TITLE
from clshim.report.plot.palette import FINDINGS
from clshim.report.plot.panel import MARGIN
from clshim.report.plot.scene import Entry, Scene
from clshim.report.plot.sheet import CHIP, Sheet
from clshim.report.summary import outcome, tally

_INDENT = MARGIN + CHIP + 0.11


def write_heading(sheet: Sheet, scene: Scene) -> None:
    sheet.paragraph(f"clshim · {scene.command}", SMALL)
    sheet.paragraph(outcome(scene.report), HEADLINE, most_lines=2)
    if not scene.report.alarms:
        sheet.paragraph(str(coverage(scene.model)), BODY, most_lines=2)
    listed = [entry for entry in scene.entries[: len(FINDINGS)] if _is_worth_listing(entry)]
    for entry in listed:
        _write_entry(sheet, scene, entry)
    if others := [entry.finding for entry in scene.entries if entry not in listed]:
        sheet.top += 0.08
        sheet.paragraph(
            f"clshim report --all shows {'a further ' * bool(listed)}{tally(others)}.", SMALL
        )
    sheet.top += 0.14


def _is_worth_listing(entry: Entry) -> bool:
    return entry.finding.severity > Severity.NOTE or entry.kind == "crash"


def _write_entry(sheet: Sheet, scene: Scene, entry: Entry) -> None:
    finding = entry.finding
    sheet.top += 0.11
    sheet.chip(MARGIN, sheet.top + TITLE.line_height / 2, entry.colour, entry.number)
    if finding.message != outcome(scene.report):
        sheet.paragraph(finding.message, TITLE, _INDENT, most_lines=3)
    where = f" in {place(finding.site)}" if finding.site else ""
    sheet.paragraph(f"{finding.severity}: {finding.kind}{where}", BODY, _INDENT)
    if line := scene.source_line(finding.site):
        sheet.paragraph(line, CODE, _INDENT)
    if finding.inference:
        sheet.paragraph(f"Inferred: {finding.inference}", SMALL, _INDENT, most_lines=2)
    if not finding.site:
        sheet.paragraph(" ".join([*finding.evidence, finding.advice]), SMALL, _INDENT, most_lines=3)
