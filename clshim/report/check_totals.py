"""How many checks `--check` made, and how many it had to skip."""

from collections import Counter
from dataclasses import dataclass

from clshim import units
from clshim.diagnose.wording import listed, process_name
from clshim.model.model import Model


@dataclass(frozen=True)
class CheckTotals:
    """A check is of one argument in one launch."""

    made: int
    skipped: dict[str, int]  # by reason, the commonest first
    unchecked_processes: list[str]  # that called OpenCL after losing the option
    is_final: bool  # or else the numbers are lower bounds

    def __str__(self) -> str:
        skipped = sum(self.skipped.values())
        reasons = listed((f"{n:,} {reason}" for reason, n in self.skipped.items()), most=6)
        made = f"{'' if self.is_final else 'at least '}{units.counted(self.made, 'check')}"
        rest = f"skipped {skipped:,}: {reasons}" if skipped else "skipped none"
        others = self.unchecked_processes
        unchecked = f" It was not in effect in {listed(others, 2)}." if others else ""
        return f"--check made {made} of kernel arguments, and {rest}.{unchecked}"


def check_totals(model: Model) -> CheckTotals | None:
    """None for a run without the option, and for a window: the totals are of the whole run."""
    checked = [process for process in model.processes if "check" in process.notes.instruments]
    if not checked or (model.window and model.window.options):
        return None
    skipped = sum((process.notes.check.skipped for process in checked), Counter[str]())
    return CheckTotals(
        sum(process.notes.check.made for process in checked),
        dict(skipped.most_common()),
        [process_name(p) for p in model.processes if p.totals.calls and p not in checked],
        all(process.has_exited for process in checked),
    )
