"""Debug information that is not in the binary: on a debuginfod server, or split off."""

import functools
import http.server
import shutil
import threading
from contextlib import ExitStack

import pytest
from support import line_of, run

from clshim.trace.symbols.elf import open_elf

SOURCE = "report/game.c"


@pytest.fixture
def server(tmp_path):
    """The variables for a server on loopback, which serves the folder tmp_path/served."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{listener.server_port}",
            "DEBUGINFOD_CACHE_PATH": tmp_path / "cache",
            "no_proxy": "127.0.0.1",
        }
        listener.shutdown()


@pytest.mark.parametrize(("flags", "is_found"), [((), True), (("-O0",), False), (None, False)])
def test_a_server_gives_a_stripped_program_its_lines(
    build, trace, tmp_path, server, flags, is_found
):
    """It has the right file, another build's, or none."""
    assert run("strip", "-o", tmp_path / "game", build(SOURCE)).returncode == 0
    with ExitStack() as files:
        folder = tmp_path / "served" / "buildid" / open_elf(tmp_path / "game", files).build_id
    folder.mkdir(parents=True)
    if flags is not None:
        shutil.copy(build(SOURCE, *flags), folder / "debuginfo")
    sites = [each["site"] for each in trace(tmp_path / "game", env=server).report["findings"]]
    assert sites[0]["line"] == (line_of(SOURCE) if is_found else None)


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf_gives_lines_and_inlined_functions(build, trace, version):
    leak = trace(build(SOURCE, "-gsplit-dwarf", version)).report["findings"][0]
    assert (leak["site"]["function"], leak["site"]["line"]) == ("allocate", line_of(SOURCE))
    assert leak["source"].endswith("// SITE")
    assert "load_textures" in [frame["function"] for frame in leak["stacks"][0]["frames"]]
