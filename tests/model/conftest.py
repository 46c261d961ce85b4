import os
import signal
import subprocess

import pytest
from support import CLSHIM, ROOT, clshim


class Server:
    """tests/programs/model/server.c under `clshim trace`."""

    def __init__(self, program, path, *flags):
        self.path = path
        self.launcher = subprocess.Popen(
            [CLSHIM, "trace", "--no-report", "-o", path, *flags, program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def ask(self, *requests):
        """Each is a line for the program, or `@TEXT` for a mark from outside."""
        for request in requests:
            if request.startswith("@"):
                marked = clshim("mark", self.path, request[1:])
                assert (marked.returncode, marked.stdout, marked.stderr) == (0, "", "")
            else:
                print(request, file=self.launcher.stdin, flush=True)
                assert self.launcher.stdout.readline() == "done\n"
        return self

    def finish(self):
        self.launcher.communicate(timeout=120)
        assert self.launcher.returncode == 0
        return self.path


@pytest.fixture(scope="session")
def server_program(build):
    return build("model/server.c", f"-I{ROOT / 'clshim' / 'include'}")


@pytest.fixture(scope="module")
def serve(server_program, tmp_path_factory):
    servers = []

    def start(*flags):
        servers.append(Server(server_program, tmp_path_factory.mktemp("served") / "run", *flags))
        return servers[-1]

    yield start
    for server in servers:
        if server.launcher.returncode is None:
            os.killpg(server.launcher.pid, signal.SIGKILL)
            server.launcher.communicate()
