"""Whether processes that vanished without a recorded ending were killed for want of memory."""

from collections import defaultdict

from clshim import units
from clshim.diagnose.trends.host_memory import machine_bytes
from clshim.model.process import Ending, Process

# The limit also counts clshim, other processes and files in memory, and the last sample is early.
_NEAR_THE_LIMIT = 0.75


def inference(processes: list[Process]) -> str | None:
    """A container's out-of-memory kill can take the launcher too, so only the samples tell."""
    vanished = [process for process in processes if process.ending == Ending.UNKNOWN]
    hosts = defaultdict(list)
    for process in vanished:
        run = process.part.run
        if run and not run.end_wall_ns and machine_bytes(process) and len(process.host_memory):
            hosts[process.header.host].append(process)
    for together in hosts.values():
        last_ns = max(int(process.host_memory["time_ns"][-1]) for process in together)
        samples = [process.host_memory[-1] for process in together]
        held = sum(int(last["bytes"]) for last in samples if last_ns - last["time_ns"] < 3e9)
        limit = max(map(machine_bytes, together))
        if held >= _NEAR_THE_LIMIT * limit:
            return (
                f"Host memory was last seen at {units.size(held)}, and the limit of the machine or "
                f"container is {units.size(limit)}. The out-of-memory killer probably ended the "
                "program, and clshim with it: dmesg or the container's status would confirm that."
            )
    if any(process.part.run and process.part.run.oom_killer_struck for process in vanished):
        return "The out-of-memory killer struck during the run, and may have ended it."
    return None
