"""What MPI's and Slurm's launchers say about our place in a job."""

import os
import re
import zlib

# MPI's come first: under mpirun inside a Slurm job, Slurm's is the same for every rank.
RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "PMI_ID",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
)
JOB_VARIABLES = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PALS_APID")


def own_rank() -> int | None:
    values = (os.environ.get(name, "").strip() for name in RANK_VARIABLES)
    return next((int(value) for value in values if re.fullmatch(r"[0-9]{1,9}", value)), None)


def job_name() -> str:
    """A name that the job's ranks agree on without talking to each other."""
    if job := os.environ.get("SLURM_JOB_ID"):
        name = ".".join(filter(None, [job, os.environ.get("SLURM_STEP_ID")]))
        return name.replace("/", "_")
    if job := next(filter(None, map(os.environ.get, JOB_VARIABLES)), None):
        return f"{zlib.crc32(os.fsencode(job)):08x}"
    return str(os.getppid())  # MPICH names no job, but one proxy starts all the ranks of a host
