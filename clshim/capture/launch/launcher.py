"""Runs a program under the shim, from creating the trace's folder to recording the exit status."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from clshim.capture.launch.child import PausedChild, close_inherited_descriptors
from clshim.capture.launch.environment import original_environment, traced_environment
from clshim.capture.launch.executable import find_obstacle, find_own_loader, find_program
from clshim.capture.launch.folder import TraceFolder, claim_folder
from clshim.capture.launch.older_glibc import find_older_glibc
from clshim.capture.launch.ranks import job_position
from clshim.capture.launch.relay import SignalRelay
from clshim.capture.launch.sanitizer import uses_address_sanitizer
from clshim.capture.monitor import machine
from clshim.capture.monitor.process_tree import MOST_NOTED
from clshim.capture.monitor.run_monitor import RunMonitor
from clshim.errors import ClshimError
from clshim.trace.format.budget import DEFAULT_KEEP
from clshim.trace.format.run import RunInfo

DESCENDANTS_SECONDS = 1.0  # a wrapper script can die of a signal just before its program does


class LaunchResult(NamedTuple):
    folder: TraceFolder
    run: RunInfo
    has_calls: bool
    still_running: list[int]  # descendants that outlived the program
    failure: ClshimError | OSError | None  # why the exit status could not be recorded


def record(
    command: list[str],
    output: Path | None,
    max_size: int,
    instruments: Sequence[str] = (),
    keep: int = DEFAULT_KEEP,
) -> LaunchResult:
    """Takes over this process's signals and descriptors. Raises only if the program never ran."""
    program = find_program(command[0])
    if "heap" in instruments and uses_address_sanitizer(program):
        raise ClshimError(
            f"--heap cannot sample {Path(program).name}, whose heap is AddressSanitizer's: "
            "build it without -fsanitize=address, or leave out --heap"
        )
    obstacle = find_obstacle(program, Path(program).name) or find_older_glibc(program, command)
    run = describe_run(command, max_size, [obstacle.reason] if obstacle else [])
    folder = claim_folder(output, program, run)
    oom_kills = machine.oom_kills()
    with ExitStack() as running:
        try:
            monitor = running.enter_context(closing(RunMonitor(folder.path, keep)))
            run = run._replace(has_roster=monitor.roster.has_roster)
            rejects_shim = obstacle and obstacle.rejects_shim
            environment = (
                original_environment()
                if rejects_shim
                else traced_environment(folder.path, instruments)
            )
            child = PausedChild(program, command, environment)
            close_inherited_descriptors()
            relay = running.enter_context(SignalRelay(child.pid))
            run = run._replace(pid=child.pid)
            folder.begin(run, keep)
            child.release()
        except BaseException:
            folder.discard()
            raise
        run = _supervise(run, relay, monitor)
        run = run._replace(oom_killer_struck=machine.oom_kills() > oom_kills)
        if not any(folder.path.glob("*.calls")) and (
            own := find_own_loader(program, "layer" in instruments)
        ):
            run = run._replace(obstacles=[*run.obstacles, own])
        return _close(folder, run, monitor, is_preloaded=not rejects_shim)


def describe_run(command: list[str], max_size: int, obstacles: list[str]) -> RunInfo:
    return RunInfo(
        command=command,
        cwd=str(Path("/proc/self/cwd").readlink()),  # works even where it has been deleted
        host=os.uname().nodename,
        **job_position()._asdict(),
        start_wall_ns=time.time_ns(),
        max_size=max_size,
        machine_memory_bytes=machine.memory_bytes(),
        obstacles=obstacles,
        unseen=[],
    )


def _supervise(run: RunInfo, relay: SignalRelay, monitor: RunMonitor) -> RunInfo:
    monitor.process_tree.add(relay.pid)
    while (status := relay.wait(monitor.poll())) is None:
        pass
    return run._replace(
        end_wall_ns=time.time_ns(),
        exit_code=os.WEXITSTATUS(status) if os.WIFEXITED(status) else None,
        signal=os.WTERMSIG(status) if os.WIFSIGNALED(status) else None,
    )


def _close(
    folder: TraceFolder, run: RunInfo, monitor: RunMonitor, is_preloaded: bool
) -> LaunchResult:
    is_outlived, descendants = monitor.wait_for_descendants(DESCENDANTS_SECONDS)
    unrecorded = monitor.roster.finish(is_outlived)
    unrecorded += [
        f"{each} was left running without the shim, and may have called OpenCL since"
        for each in descendants[:MOST_NOTED]
        if each.lacks_shim()
    ]
    obstacles = [*run.obstacles, *(monitor.process_tree.obstacles if is_preloaded else [])]
    if is_outlived:
        obstacles.append("The program left processes running, which may call OpenCL later.")
    run = run._replace(
        obstacles=list(dict.fromkeys(obstacles)),
        unseen=monitor.process_tree.unseen,
        signals=monitor.exit_statuses.signals,
        files=sorted(monitor.sampler.calls_files),
        threads={name: tids for name, (tids, _) in monitor.sampler.threads.items()},
        asleep=[name for name, (_, are_asleep) in monitor.sampler.threads.items() if are_asleep],
        unrecorded=unrecorded,
        left_running=list(map(str, descendants[:MOST_NOTED])),
    )
    failure = None
    try:
        run = folder.end(run, monitor.sampler.calls_files)
    except (ClshimError, OSError) as error:
        failure = error
    return LaunchResult(folder, run, bool(run.files), [each.pid for each in descendants], failure)
