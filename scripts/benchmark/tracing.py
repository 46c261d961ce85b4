"""What tracing costs the program."""

import sys
from statistics import median

from .figures import print_table, ratio, slowdown, spread
from .runs import HERE, MEGABYTE, TRACE, Bench, Command, in_turn


def churn(bench: Bench) -> None:
    _added_cost(bench, "churn", 1)


def sites(bench: Bench) -> None:
    _added_cost(bench, "sites", 1)


def threads(bench: Bench) -> None:
    for count in bench.threads:
        _added_cost(bench, "churn", count)


def launch(bench: Bench) -> None:
    _paired(bench, "launch", [bench.api_loop, "launch", bench.scaled(10_000)], "ns/call")


def clpeak(bench: Bench) -> None:
    _paired(bench, "clpeak --kernel-latency", ["clpeak", "--kernel-latency"], "us")


def pyopencl(bench: Bench) -> None:
    for per_wait, launches in [(1, 20_000), (100, 100_000)]:
        loop: Command = [sys.executable, HERE / "launch_loop.py", bench.scaled(launches), per_wait]
        _paired(bench, f"PyOpenCL launch loop, {per_wait} per wait", loop, "ns/launch")


def startup(bench: Bench) -> None:
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "clshim trace --no-report /bin/true": [*TRACE, "/bin/true"],
    }
    runs = in_turn(commands, bench.pairs)
    times = {name: [run.seconds * 1000 for run in each] for name, each in runs.items()}
    python = median(times["python -c pass"])
    rows = [[name, spread(each, 1), ratio(median(each), python)] for name, each in times.items()]
    print_table("Start-up", ["Command", "ms", "Times Python's"], rows)


def memory(bench: Bench) -> None:
    rows = []
    for stacks, count in [(1, 1), (bench.scaled(100_000), 1), (bench.scaled(100_000), 48)]:
        command: Command = [bench.many_stacks, stacks, bench.scaled(2_400_000) // count, count]
        peaks = bench.compare(command, "kB", bench.rounds, peers=False)
        pairs = zip(peaks["clshim"], peaks["bare"], strict=True)
        added = [(traced - bare) * 1024 / MEGABYTE for traced, bare in pairs]
        rows.append([f"{stacks:,}", str(count), spread(added, 1)])
    print_table("Peak resident memory added to the program", ["Stacks", "Threads", "MB"], rows)


def _added_cost(bench: Bench, mode: str, count: int) -> None:
    command: Command = [bench.api_loop, mode, bench.scaled(500_000), count]
    times = bench.compare(command, "ns/call", bench.rounds, peers=True)
    bare = times.pop("bare")
    added = {
        name: median(traced - alone for traced, alone in zip(each, bare, strict=True))
        for name, each in times.items()
    }
    rows = [
        [name, spread(each), f"{added[name]:,.0f}", ratio(added[name], added["clshim"])]
        for name, each in times.items()
    ]
    print_table(
        mode if count == 1 else f"{mode}, {count} threads",
        ["Tracer", "ns per call", "Added", "Times clshim's"],
        [["bare", spread(bare), "", ""], *rows],
    )


def _paired(bench: Bench, title: str, command: Command, unit: str) -> None:
    times = bench.compare(command, unit, bench.pairs, peers=False)
    bare, traced = times["bare"], times["clshim"]
    print_table(
        f"{title}, {bench.pairs} pairs",
        [f"Bare, {unit}", f"clshim, {unit}", "Slower by (95% interval)"],
        [[spread(bare, 1), spread(traced, 1), slowdown(traced, bare)]],
    )
