"""The report as a file of suppressions that hides today's errors and warnings."""

from clshim.gate.gate import propose
from clshim.printable import printable
from clshim.report.report import Report
from clshim.report.summary import title


def render(report: Report) -> str:
    lines: dict[str, None] = {}
    for finding in report.alarms:
        proposals = [str(each) for each in propose(finding)]
        remark = "" if proposals else " cannot be suppressed"
        lines |= dict.fromkeys([f"# {printable(title(finding))}{remark}", *proposals])
    return "".join(f"{line}\n" for line in lines)
