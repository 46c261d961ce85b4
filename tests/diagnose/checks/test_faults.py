"""Each fault of ownership or of a call gives its finding, and its correct twin gives none."""

import pytest
from support import alarms, line_of

MIB = 1 << 20
NEED_STRICT_DRIVER = {
    "over_limit",
    "granted_overflow",
    "granted_negative",
    "first_use",
    "svm_unsupported",
}

# A scenario of faults.c: the mark of its line, words of its message, and fields of its finding.
FAULTS = {
    "leak_once": ("leak_once", "1 sampler", {"kind": "leak", "severity": "warning", "count": 1}),
    "leak_aliases": (
        "view_of",
        "1 MiB",
        {
            "kind": "leak",
            "severity": "error",
            "count": 3,
            "bytes": MIB,
            "holds": {"mem": 1, "context": 1},
        },
    ),
    "leak_images": ("leak_images", "clCreateImage", {"kind": "leak", "count": 2, "bytes": 2048}),
    "leak_image_over_buffer": ("leak_image_over_buffer", "", {"kind": "leak", "bytes": MIB}),
    "leak_kernels_in_program": (
        "leak_kernels_in_program",
        "",
        {"kind": "leak", "count": 2, "holds": {"program": 1, "context": 1}},
    ),
    "leak_sub_device": ("leak_sub_device", "sub-device", {"kind": "leak", "object": "device"}),
    "leak_svm": ("leak_svm", "never freed", {"kind": "leak", "object": "svm", "bytes": 2 * MIB}),
    "leak_chained_events": (
        "leak_chained_events",
        "",
        {"kind": "leak", "count": 4, "holds": {"queue": 1, "context": 1}},
    ),
    "use_after_release": (
        "use_after_release",
        "twice",
        {"kind": "use-after-release", "count": 2, "examples": ["mem#1"]},
    ),
    "released_argument": (
        "launch",
        "iota",
        {"kind": "use-after-release", "count": 1, "argument": 0},
    ),
    "open_mappings": ("open_mappings", "", {"kind": "open-mapping", "count": 3, "bytes": 10 << 10}),
    "open_svm_mapping": ("open_svm_mapping", "", {"kind": "open-mapping", "object": "svm"}),
    "svm_size_0": ("try_svm", "the size is 0", {"kind": "failed-allocation", "object": "svm"}),
    "svm_alignment": ("try_svm", "alignment 24", {"kind": "failed-allocation"}),
    "svm_flags": ("try_svm", "flags 0x800", {"kind": "failed-allocation"}),
    "svm_unsupported": ("try_svm", "does not support", {"kind": "failed-allocation"}),
    "too_large": ("too_large", "1 TiB", {"kind": "failed-allocation", "requested_bytes": 1 << 40}),
    "over_limit": (
        "over_limit",
        "64 MiB",
        {"kind": "over-limit", "limit_bytes": 64 * MIB, "pieces": 3},
    ),
    "granted_overflow": (
        "granted_overflow",
        "-1,378,967,296",
        {"kind": "over-limit", "severity": "error", "unsigned_32_bit_bytes": 2_916_000_000},
    ),
    "granted_negative": ("granted_negative", "negative", {"kind": "over-limit", "bytes": None}),
    "first_use": (
        "first_use",
        "no limit",
        {"kind": "failed-allocation", "requested_bytes": 48 * MIB, "live_bytes": 48 * MIB},
    ),
    "failed_call": (
        "launch",
        "3 times",
        {"kind": "failed-call", "error": "CL_INVALID_KERNEL_ARGS"},
    ),
    "rebuild": ("rebuild", "the same source", {"kind": "rebuild", "count": 6}),
    "use_after_fork": ("use_after_fork", "", {"kind": "use-after-fork", "count": 1}),
}


@pytest.fixture(scope="module")
def findings(build, trace):
    def of_scenario(name, *arguments):
        layer = {"OPENCL_LAYERS": build("diagnose/strict_driver.c", "-shared", "-fPIC")}
        env = layer if name in NEED_STRICT_DRIVER else {}
        traced = trace(build("diagnose/faults.c"), name, *arguments, env=env)
        assert traced.result.returncode == 0 or name == "use_that_crashes", traced.result.stderr
        return alarms(traced.report)

    return of_scenario


def lines_by_role(finding):
    return {stack["role"]: stack["frames"][0]["line"] for stack in finding["stacks"]}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gives_one_finding(findings, name):
    mark, words, wanted = FAULTS[name]
    [finding] = findings(name)
    fields = finding["details"] | finding
    assert {key: fields[key] for key in wanted} == wanted
    assert finding["site"]["line"] == line_of("diagnose/faults.c", mark)
    assert words in finding["message"]
    assert finding["advice"]


@pytest.mark.parametrize("name", [*FAULTS, "leak_borrowed", "over_release", "use_that_crashes"])
def test_a_correct_twin_is_silent(findings, name):
    assert findings(name, "correct") == []


def test_a_leak_names_the_retain_that_has_no_release(findings):
    [leak] = findings("leak_borrowed")
    assert (leak["kind"], leak["object"]) == ("leak", "program")
    assert lines_by_role(leak)["retained"] == line_of("diagnose/faults.c", "leak_borrowed")


def test_an_over_release_has_the_stacks_that_created_and_freed_the_object(findings):
    first = findings("over_release")[0]
    lines, bad_line = lines_by_role(first), line_of("diagnose/faults.c", "over_release")
    assert first["kind"] == "over-release"
    assert (lines["called"], lines["released"]) == (bad_line, bad_line - 2)
    assert "created" in lines


def test_a_use_after_release_is_named_where_the_call_crashed(findings):
    crash, misuse = findings("use_that_crashes")
    assert (crash["kind"], crash["call"]) == ("crash", "clWaitForEvents")
    assert (misuse["kind"], misuse["object"]) == ("use-after-release", "event")
    assert "likely cause is the use-after-release" in crash["inference"]
    assert (
        misuse["site"]["line"]
        == crash["site"]["line"]
        == line_of("diagnose/faults.c", "use_that_crashes")
    )
