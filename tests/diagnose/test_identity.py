def test_a_stripped_programs_objects_name_their_kernel_and_size(build, trace):
    report = trace(build("report/stages.c", "-O0", "-s"), "blur", "sharpen", "blur").report
    found = {each["object"]: each for each in report["findings"] if each["kind"] == "leak"}
    assert [each["details"]["kernels"] for each in found.values()] == [["blur", "sharpen"]] * 3
    assert found["mem"]["details"]["usual_bytes"] == 4096
    assert "used by the kernels blur (6) and sharpen (3)" in " ".join(found["mem"]["evidence"])
    assert "They are from launches of the kernels blur (6)" in " ".join(found["event"]["evidence"])
