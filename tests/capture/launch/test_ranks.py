"""A job's ranks find one trace, which is whole only with all of them."""

import shutil

import pytest
from support import CLSHIM, alarms, clshim, report_of, run

from clshim.capture.launch.folder import claim_folder
from clshim.capture.launch.ranks import JobPosition, job_position
from clshim.errors import ClshimError
from clshim.trace.format.budget import DEFAULT_KEEP
from clshim.trace.format.run import RunInfo

BATCH = {"SLURM_JOB_ID": 77, "SLURM_PROCID": 0, "SLURM_NTASKS": 4}


@pytest.fixture
def place(monkeypatch):
    def under(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, str(value))
            return job_position()

    return under


@pytest.fixture(scope="module")
def job(build, tmp_path_factory):
    """Three ranks of a correct program."""
    path = tmp_path_factory.mktemp("job") / "run"
    command = [CLSHIM, "trace", "-o", path, "--error-exitcode", "9", build("capture/obeys.c")]
    result = run("mpirun.mpich", "-n", "3", "sh", "-c", '"$@" </dev/null; exit', "sh", *command)
    assert result.returncode == 0, result.stderr
    assert "incomplete" not in result.stderr
    return path


def test_a_whole_job_is_clean(job):
    assert alarms(report_of(job)) == []


@pytest.mark.parametrize(
    ("lost", "named"), [([1], "rank 1"), ([2], "rank 2"), ([0, 1], "ranks 0-1")]
)
def test_a_missing_rank_makes_it_incomplete(job, tmp_path, lost, named):
    ignore = shutil.ignore_patterns(*(f"rank-{rank}" for rank in lost))
    (finding,) = alarms(report_of(shutil.copytree(job, tmp_path / "run", ignore=ignore)))
    assert finding["kind"] == "incomplete"
    assert f"nothing of {named} of the job's 3" in finding["message"]


def test_a_pack_lacks_the_rank_too_but_one_rank_answers_for_itself(job, tmp_path):
    shutil.copytree(job / "rank-0", tmp_path / "run" / "rank-0")
    assert clshim("pack", tmp_path / "run", "-o", tmp_path / "pack").returncode == 0
    (finding,) = alarms(report_of(tmp_path / "pack"))
    assert "ranks 1-2" in finding["message"]
    assert alarms(report_of(tmp_path / "run" / "rank-0")) == []


def test_open_mpi_in_a_batch_job_is_one_job_on_all_hosts(place):
    mpirun = BATCH | {"OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": "1234"}
    local = place(**mpirun, OMPI_COMM_WORLD_RANK=0)
    remote = place(**mpirun, OMPI_COMM_WORLD_RANK=1, SLURM_STEP_ID=0)
    another = place(**mpirun | {"PMIX_NAMESPACE": "5678"}, OMPI_COMM_WORLD_RANK=0)
    assert (local.job_size, remote.rank) == (2, 1)
    assert local.job == remote.job != another.job


def test_a_batch_script_or_a_shell_is_no_rank(place):
    assert place(**BATCH) == place(**BATCH, SLURM_STEP_ID=4294967290) == JobPosition()
    assert place(**BATCH, SLURM_STEP_ID=0, SLURM_PTY_PORT=4000) == JobPosition()
    assert place(**BATCH, SLURM_STEP_ID=3, SLURM_STEP_NUM_TASKS=2) == JobPosition(0, 2, "77.3")


@pytest.mark.parametrize("step", [{}, {"SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 1}])
def test_a_lone_task_gets_the_whole_report(trace, build, step):
    traced = trace(build("capture/process_tree.c"), flags=[], env=BATCH | step)
    assert "process_tree.c" in traced.result.stderr
    assert "rank 0: " not in traced.result.stderr
    assert len(traced.result.stderr.splitlines()) > 3


def test_a_rank_does_not_join_another_jobs_trace(tmp_path):
    first = RunInfo(["app"], "/", "host", 0, 1, 1 << 20, 1 << 30, [], [], job="a")
    claim_folder(tmp_path / "run", "app", first).begin(first, DEFAULT_KEEP)
    claim_folder(tmp_path / "run", "app", first._replace(rank=1))
    with pytest.raises(ClshimError, match="already exists"):
        claim_folder(tmp_path / "run", "app", first._replace(rank=2, job="b"))
