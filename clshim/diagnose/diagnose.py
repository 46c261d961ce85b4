"""Runs every diagnosis."""

from clshim.diagnose.finding import Finding
from clshim.model.model import Model


def diagnose(model: Model) -> list[Finding]:
    """The findings of a replayed model, worst first."""
    return []
