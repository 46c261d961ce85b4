"""Fits a finding to whose code made the call: the user's, a library's, or another language's."""

import re

from clshim.diagnose.callers import by_role, function_of, library_frames
from clshim.diagnose.finding import Finding, Severity, Stack
from clshim.diagnose.kinds import Tag
from clshim.diagnose.pools import explain_pool, pool_behind
from clshim.diagnose.runtimes import unreadable_runtime
from clshim.model.model import Model
from clshim.trace.symbols.frames import Frame, describe

# What a library sets up once and keeps: how many of each one stack may create in a process.
_KEPT_BY_LIBRARIES = {"context": 1, "queue": 1, "program": 4, "kernel": 1}
_LEAST_INDIRECT_DEPTH = 4  # library frames; with fewer, the user asked for that very object
_FOREIGN_FUNCTIONS = re.compile(r"/(_ctypes|_cffi_backend|libffi)[^/]*$")
_IN_PYOPENCL = {
    "clFinish": "queue.finish()",
    "clFlush": "queue.flush()",
    "clWaitForEvents": "event.wait()",
    "clEnqueueUnmapMemObject": "release() on the mapped array's base",
    "clEnqueueSVMUnmap": "release() on the mapping",
    "clSetUserEventStatus": "set_status()",
    "clGetProgramBuildInfo": "program.get_build_info()",
    ", or call clRelease\\w+ by ctypes": "",
}


def attribute(finding: Finding, model: Model) -> None:
    if finding.kind == "leak" and (series := finding.subjects[0].series) is not None:
        pool = pool_behind(model.processes[finding.subjects[0].process - 1], series)
        if pool:
            explain_pool(finding, pool)
    if not (finding.site and finding.stacks) or "pool" in finding.details:
        return
    stacks = [stack for stack in by_role(finding)[0] if stack.site == finding.site]
    if runtime := unreadable_runtime(finding, model):
        _blame_runtime(finding, runtime)
    elif stacks and all(map(library_frames, stacks)):
        _blame_library(finding, stacks)
    elif finding.site.library and finding.has(Tag.HELD):
        finding.advice = (
            f"No frame of yours is in the stack, so {finding.site.library} may itself be at fault. "
            "Check that the program releases that library's objects and shuts it down."
        )
    elif finding.kind == "leak" and (library := _retaining_library(finding)):
        finding.advice = (
            f"{library} retained it and did not let go. Release that library's objects, and clear "
            "its caches or shut it down. If you do, the library itself may leak."
        )
    elif finding.site.module is None and not any(map(_calls_by_hand, stacks)):
        for name, in_python in _IN_PYOPENCL.items():
            finding.advice = re.sub(name, in_python, finding.advice)


def _blame_runtime(finding: Finding, runtime: str) -> None:
    finding.details["runtime"] = runtime
    finding.evidence = [
        re.sub(r"\bThis line\b", "This call site", each) for each in finding.evidence
    ]
    finding.evidence.append(
        f"The stack goes on into {runtime}, whose frames clshim cannot read, so this call site "
        "may stand for many lines of the program."
    )
    if finding.kind in ("leak", "growth") and not (finding.site and finding.site.line):
        finding.advice = (
            f"Find the program's calls that reach {finding.call}, and release each object through "
            "the same binding. Do not count on the garbage collector for it."
        )


def _blame_library(finding: Finding, stacks: list[Stack]) -> None:
    frames = library_frames(stacks[0])
    maker, entry = frames[0], frames[-1]
    library = entry.library
    finding.details |= {"library": library, "library_function": function_of(maker)}
    way_in = f", by way of {function_of(entry)}" if _has_other_name(entry, maker) else ""
    finding.evidence.insert(0, f"{library} made the call, in {describe(maker)}{way_in}.")
    if finding.kind == "leak" and _is_librarys_set_up(finding, stacks):
        finding.severity = Severity.NOTE
        finding.advice = (
            f"Probably nothing: libraries set this up on first use and keep it to the end. "
            f"If {library} has a function that shuts it down, call it."
        )
    elif finding.kind in ("leak", "growth"):
        finding.advice = _release_the_owner(library, finding.site)
    elif finding.kind == "open-mapping":
        finding.advice = (
            f"Release the view or the object of {library} that holds the mapping. If you do, the "
            "library itself may be at fault."
        )
    elif finding.severity > Severity.NOTE and finding.call:
        finding.advice = (
            f"Check how the program uses {library} here, or the library itself may be at fault. "
            f"Inside it, the remedy is: {finding.advice}"
        )


def _has_other_name(frame: Frame, other: Frame) -> bool:
    return function_of(frame) not in (None, function_of(other))


def _release_the_owner(library: str | None, site: Frame | None) -> str:
    if site and site.module is None:
        remedy = f"Drop every reference to the {library} object that is made here"
    else:
        remedy = (
            f"Destroy the {library} object that is made here (a plan or a matrix, say) by that "
            "library's own means"
        )
    return (
        f"{remedy}, once it is no longer needed. If you do, or there is none, {library} itself "
        "may leak."
    )


def _is_librarys_set_up(finding: Finding, stacks: list[Stack]) -> bool:
    """Such as a default context, or a cached program: made once, on the way to something else."""
    most = _KEPT_BY_LIBRARIES.get(finding.object or "", 0) * len(finding.subjects)
    retained, released = (_calls(finding, role) for role in ("retained", "released"))
    return retained - released <= (finding.count or 0) and all(
        stack.count <= most and len(library_frames(stack)) >= _LEAST_INDIRECT_DEPTH
        for stack in stacks
    )


def _retaining_library(finding: Finding) -> str | None:
    """The library whose retains alone explain a leak of the user's own object."""
    own = [stack for stack in finding.stacks if not library_frames(stack)]
    if sum(-stack.count if stack.role == "released" else stack.count for stack in own) > 0:
        return None
    retains = (library_frames(stack) for stack in finding.stacks if stack.role == "retained")
    return next((frames[-1].library for frames in retains if frames), None)


def _calls(finding: Finding, role: str) -> int:
    return sum(stack.count for stack in finding.stacks if stack.role == role)


def _calls_by_hand(stack: Stack) -> bool:
    return any(_FOREIGN_FUNCTIONS.search(frame.module or "") for frame in stack.frames)
