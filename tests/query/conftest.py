import contextlib
import os
import shutil
import signal
import subprocess

import pytest
from support import CLSHIM, PROGRAMS, ROOT, clshim, wait_until


class Steered:
    """`clshim trace` at work on programs/query/steered.c."""

    def __init__(self, path, *words):
        self.path = path
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        command = [CLSHIM, "trace", "-o", path, "--no-report", *words]
        self.clshim = subprocess.Popen(command, text=True, process_group=0, **pipes)
        wait_until((path / "run.json").exists)

    def tell(self, line):
        print(line, file=self.clshim.stdin, flush=True)

    def order(self, line):
        """Returns the program's pid, once it has obeyed."""
        self.tell(line)
        return int(self.clshim.stdout.readline())

    def finish(self):
        self.clshim.communicate(timeout=60)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.clshim.pid, signal.SIGKILL)
        self.clshim.wait()


@pytest.fixture(scope="session")
def steered(build):
    return build("query/steered.c")


@pytest.fixture
def start(tmp_path):
    """start(*words) runs `clshim trace *words` in the background."""
    with contextlib.ExitStack() as cleanup:

        def start_tracing(*words):
            run = Steered(tmp_path / "run", *words)
            cleanup.callback(run.kill)
            return run

        yield start_tracing


@pytest.fixture(scope="session")
def tour_program(build):
    return build("query/tour.c", f"-I{ROOT / 'clshim/include'}")


@pytest.fixture(scope="session")
def tour(trace, tour_program):
    traced = trace(tour_program)
    assert traced.result.returncode == 0, traced.result.stderr
    return traced.path


@pytest.fixture(scope="session")
def two_processes(trace, tour_program, steered):
    return trace("sh", "-c", f"{tour_program}; echo keep 9 | {steered}").path


@pytest.fixture(scope="session")
def long_run(trace, build):
    """Several chunks of calls."""
    return trace(build("api_loop.c"), "leak", "40000").path


@pytest.fixture(scope="session")
def hung(tmp_path_factory, steered):
    """Its program was killed inside clWaitForEvents."""
    run = Steered(tmp_path_factory.mktemp("hung") / "run", steered)
    pid = run.order("keep 1")
    run.tell("hang")
    wait_until(lambda: "clWaitForEvents" in clshim("calls", run.path).stdout)
    os.kill(pid, signal.SIGKILL)
    run.finish()
    return run.path


@pytest.fixture(scope="session")
def hostile(trace, build, tmp_path_factory):
    """Its program's and source file's names hold a formula, separators and control characters."""
    folder = tmp_path_factory.mktemp("hostile")
    source = (PROGRAMS / "query/steered.c").read_text()
    (folder / "named.c").write_text(r'#line 1 "=a,\";[b]\033[2J\n\377.c"' + f"\n{source}")
    program = shutil.copy(build(folder / "named.c"), folder / "app\x1b]0;\a")
    return trace("sh", "-c", 'echo keep 2 | "$0"; "$0" </dev/null', program).path
