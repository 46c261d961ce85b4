"""The faulty programs of programs/cases, against the right answers in expected.toml."""

import sys
import tomllib

import pytest
from support import PROGRAMS, alarms, line_of

CASES = tomllib.loads((PROGRAMS / "cases" / "expected.toml").read_text())


def agrees(wanted, got):
    if isinstance(wanted, dict):
        return all(agrees(value, (got or {}).get(key)) for key, value in wanted.items())
    return (
        got is not None and wanted[0] <= got <= wanted[1]
        if isinstance(wanted, list)
        else wanted == got
    )


def calls_through(finding, function):
    return sum(
        stack["count"]
        for stack in finding["stacks"]
        if any((frame["function"] or "").split("(")[0] == function for frame in stack["frames"])
    )


@pytest.mark.parametrize("name", CASES)
def test_case(name, build, trace, faulty_driver):
    case, source = CASES[name], f"cases/{CASES[name]['source']}"
    command = [sys.executable, PROGRAMS / source] if source.endswith(".py") else [build(source)]
    traced = trace(
        *command, env=case.get("env", {}) | (faulty_driver if case.get("faulty") else {})
    )

    assert traced.result.returncode == case.get("exit", traced.result.returncode)
    found = [each for each in alarms(traced.report) if each["kind"] not in case.get("may", [])]
    assert sorted(each["kind"] for each in found) == sorted(f["kind"] for f in case["findings"])
    for wanted in map(dict, case["findings"]):
        [finding] = [each for each in found if each["kind"] == wanted["kind"]]
        where, callers = wanted.pop("site", "site"), wanted.pop("callers", {})
        assert agrees(wanted, finding), finding
        assert agrees(callers, {each: calls_through(finding, each) for each in callers})
        frames = [finding["site"]]
        frames += [f for stack in finding["stacks"] for f in stack["frames"] if where == "stack"]
        places = [(frame["file"], frame["line"]) for frame in frames]
        assert where == "any" or (str(PROGRAMS / source), line_of(source)) in places
    created = {kind: each["created"] for kind, each in traced.report["objects"].items()}
    assert agrees(case.get("created", {}), created)
