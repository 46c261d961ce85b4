"""What a run was checked for, and what it was not, so that a clean verdict claims no more."""

from dataclasses import dataclass

from clshim.diagnose.wording import listed
from clshim.model.model import Model
from clshim.model.totals import total_calls

_SEEN_IN_CALLS = ("misused handles", "failed calls", "growth", "slowdowns")
NEVER_CHECKED = ("hangs", "races", "kernels' memory accesses", "results")


@dataclass(frozen=True)
class Coverage:
    checked: tuple[str, ...]
    not_checked: tuple[str, ...]

    def __str__(self) -> str:
        parts = {"Checked": self.checked, "Not checked": self.not_checked}
        return " ".join(
            f"{label}: {listed(names, most=len(names))}." for label, names in parts.items() if names
        )


def coverage(model: Model) -> Coverage:
    if not total_calls(model):
        return Coverage((), ("leaks", *_SEEN_IN_CALLS, *NEVER_CHECKED))
    if all(process.has_exited for process in model.processes):
        return Coverage(("leaks", *_SEEN_IN_CALLS), NEVER_CHECKED)
    if any(process.has_exited for process in model.processes):
        unjudged = "leaks in processes not seen to exit"
        return Coverage(("leaks at exit", *_SEEN_IN_CALLS), (unjudged, *NEVER_CHECKED))
    return Coverage(_SEEN_IN_CALLS, ("leaks", *NEVER_CHECKED))


def limits() -> str:
    """For a verdict that is about several runs."""
    return str(Coverage((), NEVER_CHECKED))
