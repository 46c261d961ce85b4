"""no-calls: no OpenCL call was seen."""

from collections.abc import Sequence

from clshim.diagnose.finding import Finding, Severity
from clshim.model.model import Model

_USUAL_REASONS = (
    "It did not use OpenCL in this run; or the process that did is static, 32-bit or setuid, was "
    "started with a cleared environment, has its own loader linked in, or "
    "loads its OpenCL code with RTLD_DEEPBIND or dlmopen. `clshim trace --layer` sees the last "
    "three, if the loader has layers."
)


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    runs = model.runs
    if (
        any(process.reader.calls_read or process.in_flight for process in model.processes)
        or any(process.problems for process in model.processes)
        or any(run.deleted for run in runs)
        or any(part.unrecorded for part in model.parts)
        or any(part.roster and part.roster.files > len(part.files) for part in model.parts)
        or model.unreadable
        or (model.window and model.window.until and model.processes)  # its calls came later
    ):
        return []  # where records were lost, `incomplete` says so
    if any(part.is_attached for part in model.parts):
        return [_none_while_attached()]
    reasons = [obstacle for run in runs for obstacle in run.obstacles]
    reasons += [
        f"{name} loaded OpenCL out of clshim's sight." for run in runs for name in run.unseen
    ]
    reasons = list(dict.fromkeys(reasons))
    return [
        Finding(
            "no-calls",
            Severity.WARNING,
            "No OpenCL call was seen, so nothing was checked.",
            "Trace the dynamically linked 64-bit program that calls OpenCL, with LD_PRELOAD left "
            "as clshim sets it. `clshim doctor` checks that tracing works on this machine.",
            evidence=reasons,
            inference=None if reasons else _USUAL_REASONS,
            details={"reasons": reasons or [_USUAL_REASONS]},
        )
    ]


def _none_while_attached() -> Finding:
    reason = "The process was idle, or another one calls OpenCL, such as its child."
    return Finding(
        "no-calls",
        Severity.WARNING,
        "No OpenCL call was seen while clshim was attached, so nothing was checked.",
        "Attach to the process that calls OpenCL, while it has work to do.",
        inference=reason,
        details={"reasons": [reason]},
    )
