"""The report for a terminal."""

from clshim.printable import printable
from clshim.report.report import Report
from clshim.report.summary import title, verdict


def render(report: Report) -> str:
    lines = [verdict(report), *(f"{title(each)}: {each.message}" for each in report.findings)]
    return "".join(printable(line) + "\n" for line in lines)
