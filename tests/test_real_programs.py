"""Programs that others wrote give their usual results under clshim, and no false finding."""

import hashlib
import sys

import pytest
from support import alarms, run

UMAT = """
import cv2, numpy
image = cv2.UMat(numpy.full((64, 64), 7, numpy.uint8))
print(cv2.ocl.useOpenCL(), cv2.add(image, image).get().sum())
"""


def assert_no_misuse(report):
    assert report["processes"][0]["calls"] > 10
    misuse = {"leak", "over-release", "use-after-release", "incomplete"}
    assert [finding for finding in report["findings"] if finding["kind"] in misuse] == []


def test_clinfo(trace):
    env = {"POCL_MEMORY_LIMIT": 1}  # or else its sizes follow the machine's free memory
    traced = trace("clinfo", env=env)
    assert traced.result.stdout == run("clinfo", env=env).stdout
    assert traced.report["processes"][0]["calls"] > 100
    assert alarms(traced.report) == []


@pytest.mark.parametrize(
    ("command", "usual"),
    [
        ("clpeak --kernel-latency", "Kernel launch latency"),
        ("clblast_test_xaxpy", "0 test(s) failed"),
    ],
)
def test_benchmarks(trace, command, usual):
    traced = trace(*command.split(), timeout=280)
    assert traced.result.returncode == 0
    assert usual in traced.result.stdout
    assert_no_misuse(traced.report)


@pytest.mark.timeout(900)
def test_hashcat(trace, tmp_path):
    digest = hashlib.md5(b"abc").hexdigest()
    options = (
        "-m 0 -a 3 -O -D 1 --force --quiet --potfile-disable --restore-disable --logfile-disable"
    )
    env = {"XDG_DATA_HOME": tmp_path}
    traced = trace("hashcat", *options.split(), digest, "?l?l?l", env=env, timeout=880)
    assert f"{digest}:abc" in traced.result.stdout
    assert_no_misuse(traced.report)


def test_opencv(trace):
    traced = trace(sys.executable, "-c", UMAT, env={"OPENCV_OPENCL_DEVICE": ":CPU:"})
    assert traced.result.stdout == f"True {64 * 64 * 14}\n"
    assert traced.report["objects"]["mem"]["created"] >= 2
    assert {finding["kind"] for finding in alarms(traced.report)} <= {
        "leak"
    }  # it keeps its context
