"""use-after-release: any other call with a handle whose last reference is gone."""

from collections.abc import Sequence

from clshim.diagnose.dead_handles import life_story, proven
from clshim.diagnose.finding import Finding, Severity
from clshim.diagnose.incidents import Incident, calls_in, finding_of
from clshim.diagnose.wording import times
from clshim.model.model import Model
from clshim.opencl.types import noun
from clshim.trace.layout import lib


def find(model: Model, earlier: Sequence[Finding]) -> list[Finding]:
    kinds = lib.INCIDENT_USE_AFTER_RELEASE, lib.INCIDENT_RELEASED_ARGUMENT
    return [_finding(group) for group in proven(model, *kinds)]


def _finding(group: list[Incident]) -> Finding:
    first = group[0]
    what, often = f"an already released {noun(first.object_type or '')}", times(calls_in(group))
    details = {}
    if first["kind"] == lib.INCIDENT_RELEASED_ARGUMENT:
        kernel = first.process.text(first["name"])
        details = {"kernel": kernel, "argument": first["index"]}
        message = (
            f"{f'Kernel {kernel}' if kernel else 'A kernel'} was launched {often} with {what} "
            f"still set as argument {first['index']}."
        )
        advice = (
            "A kernel does not keep its arguments alive. Release the object after the last launch "
            "that needs it, or set the argument anew."
        )
    else:
        message = f"{first.call} was called {often} with {what}."
        advice = "Release it after its last use, or retain it for this user."
    finding = finding_of(group, "use-after-release", Severity.ERROR, message, advice)
    finding.evidence, finding.details = life_story(group), details
    return finding
