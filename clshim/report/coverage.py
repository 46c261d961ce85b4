"""What a run was checked for, and what it was not, so that a clean verdict claims no more."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from clshim.diagnose.diagnose import can_check
from clshim.diagnose.kinds import KINDS, Rule, Tag
from clshim.diagnose.wording import listed
from clshim.model.device_readings import device_readings
from clshim.model.model import Model
from clshim.model.totals import total_calls

NEVER_CHECKED = ("kernels' reads", "results")
_NEED_A_LAUNCHER = ("host memory", "device memory", "processes that lost the shim")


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
    if not total_calls(model) and not model.window:
        kinds = sorted(KINDS.values(), key=lambda kind: Tag.AT_EXIT not in kind.tags)
        return Coverage((), (*_topics(kinds), *NEVER_CHECKED))
    kinds = [kind for kind in KINDS.values() if can_check(kind, model)]
    at_exit = _topics(kind for kind in kinds if Tag.AT_EXIT in kind.tags)
    in_calls = _topics(kind for kind in kinds if Tag.AT_EXIT not in kind.tags)
    never = limits(model).not_checked
    if all(process.has_exited for process in model.processes):
        return Coverage((*at_exit, *in_calls), never)
    if any(process.has_exited for process in model.processes):
        checked = [f"{topic} at exit" for topic in at_exit]
        unjudged = [f"{topic} in processes not seen to exit" for topic in at_exit]
        return Coverage((*checked, *in_calls), (*unjudged, *never))
    return Coverage(in_calls, (*at_exit, *never))


def limits(model: Model | None = None) -> Coverage:
    """What a run is not checked for, however it ends. Without a model: a run with no options."""
    optional = (kind for kind in KINDS.values() if kind.option or model)
    skipped = _topics(kind for kind in optional if not (model and can_check(kind, model)))
    is_recorders = model and any(run.by_recorder for run in model.runs)
    unwatched: tuple[str, ...] = _NEED_A_LAUNCHER if is_recorders else ()
    if model and not unwatched and any(device_readings(p).is_damaged for p in model.processes):
        unwatched = ("device memory",)
    return Coverage((), (*unwatched, *skipped, *NEVER_CHECKED))


def limits_of_tests(options: Collection[str]) -> Coverage:
    """For `pytest --clshim`, inside a `clshim trace` with these options."""
    judged = _topics(k for k in KINDS.values() if k.option in options and Tag.FAILS_TEST in k.tags)
    return Coverage((), tuple(topic for topic in limits().not_checked if topic not in judged))


def _topics(kinds: Iterable[Rule]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(kind.topic for kind in kinds if kind.topic))
