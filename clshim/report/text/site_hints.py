"""Hints on how to get better call sites: debug information, and skipping a wrapper."""

import shlex
import shutil
from collections.abc import Iterator
from pathlib import PurePosixPath

from clshim.diagnose.callers import by_role, function_of, users_frames
from clshim.diagnose.finding import Finding
from clshim.diagnose.kinds import Tag
from clshim.diagnose.wording import listed, place
from clshim.trace.symbols import debuginfod, split_dwarf
from clshim.trace.symbols.frames import Frame
from clshim.trace.symbols.installed import is_system_file, package_of

MANY_CALLERS = 3
_MOST_WRAPPERS = 4


def site_hints(findings: list[Finding]) -> Iterator[str]:
    yield from _symbol_hints(findings)
    yield from list(filter(None, map(_wrapper_hint, findings)))[:1]


def _symbol_hints(findings: list[Finding]) -> Iterator[str]:
    sites = [finding.site for finding in findings if "runtime" not in finding.details]
    by_remedy: dict[str, list[Frame]] = {}
    for site in sites:
        if site and site.module and not site.line:
            by_remedy.setdefault(_origin(site), []).append(site)
    for origin, bare in by_remedy.items():
        names = listed(PurePosixPath(site.module or "").name for site in bare)
        is_stripped = not all(site.function for site in bare)
        lack = "symbols or debug information" if is_stripped else "debug information"
        remedy = {
            "wheel": "Wheels come without, and no line of yours is in these stacks.",
            "installed": "Install the package's debug symbols, where it has any.",
            "built": f"Build with -g{' and do not strip' * is_stripped}, or install the debug "
            "symbols.",
        }[origin]
        if origin == "built" and not is_stripped and not shutil.which(split_dwarf.READER):
            remedy += f" After -gsplit-dwarf, install {split_dwarf.READER}."
        yield f"No {lack} for {names}, so no source lines. {remedy}"
    if by_remedy and debuginfod.lacks_client():
        yield f"DEBUGINFOD_URLS is set, but its client, {debuginfod.CLIENT}, is not installed."


def _origin(site: Frame) -> str:
    if package_of(site):
        return "wheel"
    return "installed" if site.library or is_system_file(site.module or "") else "built"


def _wrapper_hint(finding: Finding) -> str | None:
    """Names the functions that all its stacks share, up to where they part."""
    if not (finding.has(Tag.HELD) and finding.stacks):
        return None
    chains = [users_frames(stack) for stack in by_role(finding)[0]]
    wrappers: list[str] = []
    for depth in range(_MOST_WRAPPERS + 1):
        frames = [chain[depth] for chain in chains if depth < len(chain)]
        names = {function_of(frame) for frame in frames}
        if len(callers := {frame.location for frame in frames}) >= MANY_CALLERS and wrappers:
            flags = " ".join(f"--skip {shlex.quote(f'^{name}$')}" for name in wrappers)
            return (
                f"{place(finding.site)} is reached from {len(callers):,} places. If it is a "
                f"wrapper, {flags} gives each of them a finding of its own."
            )
        if len(names) != 1 or (name := names.pop()) in (None, "main", "<module>"):
            return None
        wrappers += [name] if name and name not in wrappers else []
    return None
