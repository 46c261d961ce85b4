"""Findings whose callers run in a language runtime with frames that clshim cannot read."""

from clshim.diagnose.finding import Finding
from clshim.model.model import Model
from clshim.trace.symbols.frames import Frame
from clshim.trace.symbols.installed import is_shared_object, runtime_of


def unreadable_runtime(finding: Finding, model: Model) -> str | None:
    """Its name. None where the site is in the user's executable or script."""
    site = finding.site
    if site is None or not finding.stacks or _is_in_program(site):
        return None
    frames = finding.stacks[0].frames
    paths = [frame.module for frame in frames if frame.module]
    if runtime := next(filter(None, map(runtime_of, paths)), None):
        return runtime
    if not any(frame.module is None and frame.offset is not None for frame in frames):
        return None
    # Unwinding stops at generated code, before it reaches the runtime's own libraries.
    programs = [model.processes[each.process - 1].header.command[0] for each in finding.subjects]
    return next(filter(None, map(runtime_of, programs)), "code that was generated at run time")


def _is_in_program(site: Frame) -> bool:
    if site.library or (site.module is None and site.file is None):
        return False
    return not is_shared_object(site.module or "")
