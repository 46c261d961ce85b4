import itertools
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from support import CLSHIM


class Server:
    """A program that says "ready", answers each line with "ok", and ends with "done"."""

    def __init__(self, process, folder):
        self.process, self.pid = process, str(process.pid)
        self._traces = (folder / f"{self.pid}-{number}.clshim" for number in itertools.count())
        assert process.stdout.readline() == "ready\n"

    def ask(self, *requests):
        for request in requests:
            print(request, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == "ok\n"

    def assert_ends_unharmed(self):
        assert self.process.communicate(timeout=60)[0] == "done\n"
        assert self.process.returncode == 0

    def start_attach(self, *options):
        self.trace = next(self._traces)
        command = [CLSHIM, "attach", self.pid, "-o", self.trace, "--no-report", *options]
        return subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    @contextmanager
    def attached(self, *options, status=0):
        with self.start_attach(*options) as attaching:
            try:
                said = attaching.stderr.readline()
                assert said.startswith("clshim: attached to pid"), said
                yield attaching
            finally:
                attaching.send_signal(signal.SIGINT)
            assert attaching.stderr.read() == ""
        assert attaching.returncode == status


@pytest.fixture
def start(tmp_path):
    def start_server(*command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = running.enter_context(subprocess.Popen(command, text=True, **pipes))
        running.callback(process.kill)
        return Server(process, tmp_path)

    with ExitStack() as running:
        yield start_server


@pytest.fixture
def server(build, start):
    return lambda mode: start(build("capture/attach/server.c"), mode)
