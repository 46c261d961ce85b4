"""Finds programs that bring a glibc too old for the shim, and so would not start with it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clshim.capture.launch.environment import original_environment, traced_environment
from clshim.capture.launch.executable import Obstacle, brings_own_linker, library_lister, read_head

# Commands whose arguments name the program that they start.
WRAPPERS = re.compile(
    r"(ba|da|k|z)?sh|env|nice|nohup|numactl|setsid|stdbuf|taskset|time|timeout|mpi(run|exec).*"
)
MOST_WORDS = 2000
TIMEOUT_SECONDS = 10


def find_older_glibc(path: str, command: list[str]) -> Obstacle | None:
    """In the program itself, or in one that it names if it is a script or a wrapper."""
    name = Path(path).name
    if mismatch := _glibc_mismatch(path, command[1:]):
        return Obstacle(f"{name} {mismatch}, so it ran untraced.", rejects_shim=True)
    for program in filter(brings_own_linker, dict.fromkeys(_named_programs(path, command))):
        if mismatch := _glibc_mismatch(program, []):
            reason = f"{name} names {Path(program).name}, which {mismatch}, so both ran untraced."
            return Obstacle(reason, rejects_shim=True)
    return None


def _glibc_mismatch(path: str, arguments: list[str]) -> str | None:
    """Asks the program's own dynamic linker, which alone knows where its libraries come from."""
    lister = library_lister(path, arguments)
    if not lister:
        return None
    import subprocess  # few programs get this far, and the others need not wait for it

    shim = traced_environment(Path())[b"LD_PRELOAD"].partition(b":")[0]
    try:
        said = subprocess.run(
            lister,
            env=original_environment() | {b"LD_PRELOAD": shim},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    pattern = rb"version `GLIBC_([0-9.]+)' not found \(required by " + re.escape(shim)
    versions = [found.decode() for found in re.findall(pattern, said.stderr + said.stdout)]
    if not versions:
        return None
    needed = max(versions, key=lambda version: [int(n) for n in re.findall(r"\d+", version)])
    return f"uses an older glibc than the {needed} that this build of the shim needs"


def _named_programs(path: str, command: list[str]) -> Iterator[str]:
    """Nothing is evaluated: what follows a variable in a path is sought beside the script."""
    is_wrapper = WRAPPERS.fullmatch(Path(path).name)
    arguments = command[1:MOST_WORDS]
    if is_wrapper:
        yield from _programs_in(" ".join(arguments), Path())
        yield from arguments
    for script in [path, *(arguments if is_wrapper else [])]:
        head = read_head(script)
        if head.startswith(b"#!") or (head and b"\0" not in head and script.endswith(".sh")):
            first, _, rest = os.fsdecode(head).partition("\n")
            is_shell = not first.startswith("#!") or re.search(r"\b(ba|da|k|z)?sh\b", first)
            body = re.sub(r"(?m)(^|\s)#.*", "", rest) if is_shell else ""
            yield from _programs_in(f"{first}\n{body}", Path(script).resolve().parent)
            if script == path and is_shell and re.search(r"\$\{?[@*1]", body):
                yield from arguments


def _programs_in(text: str, folder: Path) -> Iterator[str]:
    for word in list(dict.fromkeys(re.findall(r"[\w./+-]+", text)))[:MOST_WORDS]:
        if "/" in word:
            yield from (word, str(folder / word.partition("/")[2]))
        else:
            with suppress(OSError):
                yield shutil.which(word) or word
