"""Our rank, and the job's size and name, from the variables that MPI and Slurm set."""

import os
import re
import zlib
from contextlib import suppress
from typing import NamedTuple

from clshim import procfs

# Each rank's variable, with those for the size that the same launcher sets. MPI's come first:
# under mpirun inside a Slurm job, Slurm's count mpirun's daemons and not the ranks.
SLURM_RANK = "SLURM_PROCID"
SIZE_VARIABLES = {
    "OMPI_COMM_WORLD_RANK": ("OMPI_COMM_WORLD_SIZE",),
    "PMI_RANK": ("PMI_SIZE",),
    "PMIX_RANK": (),
    "PMI_ID": ("PMI_SIZE",),
    "MV2_COMM_WORLD_RANK": ("MV2_COMM_WORLD_SIZE",),
    "PALS_RANKID": (),
    SLURM_RANK: ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"),
}
JOB_VARIABLES = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PALS_APID", "I_MPI_HYDRA_UUID")
HYDRA_PROXY = re.compile(rb"hydra_pmi_proxy\0(?:.*\0)?--control-port\0([^\0]+)")


class JobPosition(NamedTuple):
    """What the launcher does not tell is None."""

    rank: int | None = None
    job_size: int | None = None
    job: str | None = None  # a name that the ranks agree on without talking to each other


def job_position() -> JobPosition:
    variable = next((name for name in SIZE_VARIABLES if _number(name) is not None), None)
    if variable is None or (variable == SLURM_RANK and _is_slurm_shell()):
        return JobPosition()
    if variable == "PMIX_RANK" and os.environ.get("PMIX_NAMESPACE", "").startswith("slurm.pmix."):
        sizes = SIZE_VARIABLES[SLURM_RANK]
    else:
        sizes = SIZE_VARIABLES[variable]
    size = next(filter(None, map(_number, sizes)), None)
    return JobPosition(_number(variable), size, _job_name(variable))


def _number(variable: str) -> int | None:
    """Slurm's batch and interactive steps have ids of ten digits, and so count as no step."""
    value = os.environ.get(variable, "").strip()
    return int(value) if re.fullmatch(r"[0-9]{1,9}", value) else None


def _is_slurm_shell() -> bool:
    """A batch script and an interactive shell are task 0 too, but no other task runs with them."""
    if _number(SLURM_RANK):
        return False
    if _number("SLURM_STEP_ID") is None:
        return True
    with suppress(OSError):
        if "SLURM_PTY_PORT" in os.environ:
            return b"slurmstepd" not in procfs.read(os.getppid(), "comm")
    return False


def _job_name(rank_variable: str) -> str | None:
    """One mpirun is one job, though Slurm may have started its hosts in different steps."""
    names = [os.environ.get("SLURM_JOB_ID")]
    if rank_variable != SLURM_RANK and (launch := _mpi_launch()):
        names.append(f"{zlib.crc32(launch):08x}")
    elif names[0] and rank_variable != "OMPI_COMM_WORLD_RANK":
        names.append(os.environ.get("SLURM_STEP_ID"))
    return ".".join(filter(None, names)).replace("/", "_") or None


def _mpi_launch() -> bytes | None:
    if name := next(filter(None, map(os.environ.get, JOB_VARIABLES)), None):
        return os.fsencode(name)
    # MPICH sets no variable, but gives the proxy on each host the same address of mpirun.
    pid = os.getppid()
    with suppress(OSError):
        while pid > 1:
            if proxy := HYDRA_PROXY.search(procfs.read(pid, "cmdline")):
                return proxy[1]
            pid = procfs.stat(pid).parent
    return None
