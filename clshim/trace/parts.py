"""The parts of a trace: one run of `clshim trace`, or one for each rank."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from clshim.errors import ClshimError
from clshim.trace.header import CALLS_SUFFIX
from clshim.trace.names import Names
from clshim.trace.run import RUN_FILE, NewerFormatError, Run, read_run
from clshim.trace.storage import Storage


@dataclass
class Part:
    folder: str  # "" or "rank-3/"
    run: Run | None
    names: Names
    files: list[str]  # of its processes
    problems: list[str] = field(default_factory=list)


def read_parts(storage: Storage, just_ended: bool = False) -> list[Part]:
    files: dict[str, list[str]] = {}
    for name in sorted(storage.names(), key=_natural_order):
        folder = name[: name.rfind("/") + 1]
        if name.endswith(CALLS_SUFFIX):
            files.setdefault(folder, []).append(name)
        elif name == folder + RUN_FILE:
            files.setdefault(folder, [])
    return [_read_part(storage, folder, names, just_ended) for folder, names in files.items()]


def _read_part(storage: Storage, folder: str, files: list[str], just_ended: bool) -> Part:
    run, problems = None, []
    try:
        run = read_run(storage, folder)
    except NewerFormatError:
        raise
    except ClshimError:
        problems.append(f"{folder}{RUN_FILE} is missing or damaged")
    names = Names(storage, folder, just_ended, run.start_wall_ns if run else None)
    if names.damage:
        problems.append(names.damage)
    if run and run.deleted:
        problems.append("some of the trace was deleted while the program ran")
    return Part(folder, run, names, files, problems)


def _natural_order(name: str) -> list[str]:
    return [word.rjust(20) for word in re.split(r"(\d+)", name)]


def newest_trace(folder: Path) -> Path:
    """The trace in the folder that was written to last, or else the newest pack."""
    runs = [*folder.glob(f"*/{RUN_FILE}"), *folder.glob(f"*/rank-*/{RUN_FILE}")]
    times = {folder / run.relative_to(folder).parts[0]: run.stat().st_mtime_ns for run in runs}
    if not times:
        from clshim.trace.pack import is_pack  # a folder's report need not wait for this import

        times = {file: file.stat().st_mtime_ns for file in folder.iterdir() if is_pack(file)}
    if not times:
        raise ClshimError(
            "no trace in this folder: name one, or make one with `clshim trace ./app`"
        )
    return max(times, key=times.__getitem__)
