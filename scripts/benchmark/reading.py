"""What traces cost to keep and to analyse."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from .figures import print_table, ratio, spread
from .runs import CLSHIM, TRACE, Bench, BenchError, Command, in_turn, run

TEN_MILLION_CALLS = 3_400_000  # iterations of `api_loop leak`


def size(bench: Bench) -> None:
    rows = []
    for mode, iterations in [
        ("churn", 25_000_000),
        ("leak", 5 * TEN_MILLION_CALLS),
        ("launch", 100_000),
    ]:
        with _traced(bench, [bench.api_loop, mode, bench.scaled(iterations)]) as trace:
            packed = trace.with_name("packed")
            run([*CLSHIM, "pack", trace, "-o", packed])
            calls = _count_calls(trace)
            recorded = sum(file.stat().st_size for file in trace.rglob("*") if file.is_file())
            sizes = [f"{total / calls:.2f}" for total in (recorded, packed.stat().st_size)]
            rows.append([mode, f"{calls:,}", *sizes])
    print_table("Bytes per call", ["Workload", "Calls", "Recorded", "Packed"], rows)


def analysis(bench: Bench) -> None:
    workloads: dict[str, Command] = {
        "A small trace": [bench.api_loop, "leak", 1000],
        "api_loop leak": [bench.api_loop, "leak", bench.scaled(TEN_MILLION_CALLS)],
    }
    _report_on(bench, "Analysis", workloads)


def long(bench: Bench) -> None:
    command: Command = [bench.api_loop, "leak", bench.scaled(10 * TEN_MILLION_CALLS)]
    _report_on(bench, "Analysis of a long run", {"api_loop leak": command})


def wide(bench: Bench) -> None:
    objects, stacks = bench.scaled(1_000_000), bench.scaled(100_000)
    workloads: dict[str, Command] = {
        f"{objects:,} leaked objects": [bench.many_stacks, 1, objects, 1, "leak"],
        f"{stacks:,} stacks": [bench.many_stacks, stacks, objects, 1],
        f"{stacks:,} leaking stacks": [bench.many_stacks, stacks, objects, 1, "leak"],
    }
    _report_on(bench, "Analysis of many objects and stacks", workloads)


def processes(bench: Bench) -> None:
    one: Command = [bench.api_loop, "leak", bench.scaled(10_000)]
    workloads: dict[str, Command] = {
        f"{count} processes": ["sh", "-ec", f'for _ in $(seq {count}); do "$@"; done', "sh", *one]
        for count in (4, 16, 64)
    }
    _report_on(bench, "Analysis of many processes", workloads)


@contextmanager
def _traced(bench: Bench, command: Command, tracer: Command = TRACE) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        trace = Path(folder, "trace")
        run([*tracer, "--max-size", "16G", "-o", trace, *command])
        yield trace


def _count_calls(trace: Path) -> int:
    report = trace.with_name("report.json")
    run([*CLSHIM, "report", trace, "--format", "json", "-o", report])
    # Parsed elsewhere: a child's peak memory starts from ours, so ours must stay small.
    extract = "import json, sys; print(json.dumps(json.load(open(sys.argv[1]))['processes']))"
    found = json.loads(run([sys.executable, "-c", extract, report]).output)
    if not all(process["complete"] for process in found):
        raise BenchError("a trace is incomplete, so its figures would mislead: is the disk full?")
    return sum(process["calls"] for process in found)


def _report_on(bench: Bench, title: str, workloads: dict[str, Command]) -> None:
    rows = []
    for name, command in workloads.items():
        with ExitStack() as traces:
            reports: dict[str, Command] = {
                label: [tracer[0], "report", traces.enter_context(_traced(bench, command, tracer))]
                for label, tracer in bench.tracers.items()
            }
            runs = in_turn({"bare": command, **reports}, bench.rounds)
            calls = _count_calls(Path(str(reports["clshim"][-1])))
        bare = median(one.seconds for one in runs.pop("bare"))
        for label, each in runs.items():
            seconds = [one.seconds for one in each]
            peak = max(one.peak_megabytes for one in each)
            times = [f"{bare:.2f}", spread(seconds, 2), ratio(median(seconds), bare)]
            shown = name if label == "clshim" else f"{name} ({label})"
            rows.append([shown, f"{calls:,}", *times, f"{peak:.0f}"])
    header = ["Workload", "Calls", "Bare program, s", "Report, s", "Times bare", "Peak MB"]
    print_table(title, header, rows)
