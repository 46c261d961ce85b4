"""`clshim trace --heap`: who keeps the host memory."""

import sys

import pytest
from support import clshim, line_of

SOURCE = "diagnose/keeps_memory.cpp"
HEAP = ("--heap", "--no-report")
MIB = 1 << 20


def only(traced, kind):
    [finding] = [each for each in traced.report["findings"] if each["kind"] == kind]
    return finding


def sampled_mebibytes(finding):
    return float(finding["evidence"][0].partition("about ")[2].partition(" MiB")[0])


@pytest.mark.parametrize(
    ("arguments", "marker", "allocator"),
    [
        (["new"], "NEW", ""),
        (["new"], "NEW", "libjemalloc.so.2"),
        (["new"], "NEW", "libtcmalloc_minimal.so.4"),
        (["realloc", "killed"], "REALLOC", ""),
        (["mmap"], "MMAP", ""),
        (["thread"], "MALLOC", ""),
        (["callback"], "MALLOC", ""),
    ],
)
def test_the_programs_own_line_is_named(build, trace, arguments, marker, allocator):
    traced = trace(build(SOURCE), *arguments, flags=HEAP, env={"LD_PRELOAD": allocator})
    finding = only(traced, "host-growth")
    assert traced.result.stderr == ""
    assert finding["details"]["allocator"] == "program"
    assert finding["site"]["line"] == line_of(SOURCE, marker)
    assert sampled_mebibytes(finding) == pytest.approx(80, rel=0.3)


def test_the_driver_is_named_with_its_library_and_the_call(build, trace, faulty_driver):
    env = faulty_driver | {"KEEP_PER_WORK_ITEM": MIB // 64}
    finding = only(trace(build(SOURCE), "nothing", flags=HEAP, env=env), "host-growth")
    assert finding["details"]["allocator"] == "driver"
    assert "in faulty_driver, inside clEnqueueNDRangeKernel" in finding["evidence"][0]
    assert finding["site"]["line"] == line_of(SOURCE, "LAUNCH")
    assert sampled_mebibytes(finding) == pytest.approx(80, rel=0.2)


def test_rebuild_gives_what_the_builds_kept_and_stands_alone(build, trace, faulty_driver):
    env = faulty_driver | {"KEEP_PER_BUILD": 8 * MIB}
    traced = trace(build(SOURCE), "build", flags=HEAP, env=env)
    assert only(traced, "rebuild")["bytes"] == pytest.approx(20 * 8 * MIB, rel=0.15)
    assert "host-growth" not in [finding["kind"] for finding in traced.report["findings"]]


def test_without_the_option_no_hook_is_loaded_and_the_finding_suggests_it(build, trace):
    finding = only(trace(build(SOURCE), "new"), "host-growth")
    assert "--heap" in finding["advice"]
    assert "allocator" not in finding["details"]
    assert "_allocator" not in trace("cat", "/proc/self/maps").result.stdout
    assert "_allocator" in trace("cat", "/proc/self/maps", flags=HEAP).result.stdout


def test_a_python_line_is_named(trace):
    script = """if True:
        import time, pyopencl as cl
        queue, kept = cl.CommandQueue(cl.create_some_context(interactive=False)), []
        for _ in range(80):
            cl.enqueue_marker(queue).wait()
            kept.append(b"x" * (1 << 20))
            time.sleep(0.005)
    """
    finding = only(trace(sys.executable, "-c", script, flags=HEAP), "host-growth")
    assert (finding["details"]["allocator"], finding["site"]["line"]) == ("program", 6)


def test_it_is_refused_under_address_sanitizer(build, trace, tmp_path):
    program = build(SOURCE, "-fsanitize=address")
    refused = clshim("trace", "--heap", "-o", tmp_path / "run", program, "new")
    assert refused.returncode == 125
    assert "AddressSanitizer" in refused.stderr
    assert not (tmp_path / "run").exists()

    behind_a_script = trace(
        "env",
        "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0:quarantine_size_mb=0",
        program,
        "new",
        flags=HEAP,
    )
    assert behind_a_script.result.returncode == 0
    assert "AddressSanitizer" in " ".join(only(behind_a_script, "host-growth")["evidence"])


def test_a_plug_in_keeps_its_own_operator_new(build, trace):
    source = "shim/heap/own_operators.cpp"
    library = build(source, "-DLIBRARY", "-shared", "-fPIC")
    assert trace(build(source), library, flags=HEAP).result.stdout == "1\n"
