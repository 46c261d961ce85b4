"""What tracing costs the program."""

import sys
from statistics import median

from .figures import print_table, ratio, slowdown, spread
from .runs import HERE, MEGABYTE, TRACE, Bench, Command, in_turn


def churn(bench: Bench) -> None:
    _added_cost(bench, "churn")


def sites(bench: Bench) -> None:
    _added_cost(bench, "sites")


def threads(bench: Bench) -> None:
    columns: dict[str, list[float]] = {}
    for count in bench.threads:
        loop: Command = [bench.api_loop, "churn", bench.scaled(500_000), count]
        times = bench.compare([*bench.on_stub_driver, *loop], "ns/call", bench.rounds, peers=False)
        columns.setdefault("bare", []).append(median(times["bare"]))
        for name, added in _added(times).items():
            columns.setdefault(name, []).append(added)
    rows = [
        [name, *(f"{ns:,.0f} ({ratio(ns, each[0])})" for ns in each)]
        for name, each in columns.items()
    ]
    title = "churn on a stub driver: ns added per call, and times one thread's"
    print_table(title, ["Threads", *map(str, bench.threads)], rows)


def launch(bench: Bench) -> None:
    _paired(bench, "launch", [bench.api_loop, "launch", bench.scaled(10_000)], "ns/call")


def clpeak(bench: Bench) -> None:
    _paired(bench, "clpeak --kernel-latency", ["clpeak", "--kernel-latency"], "us")


def pyopencl(bench: Bench) -> None:
    _python_launches(bench, 100_000, per_wait=100)


def pyopencl_waiting(bench: Bench) -> None:
    _python_launches(bench, 20_000, per_wait=1)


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


def _python_launches(bench: Bench, launches: int, per_wait: int) -> None:
    loop: Command = [sys.executable, HERE / "launch_loop.py", bench.scaled(launches), per_wait]
    _paired(bench, f"PyOpenCL launch loop, {per_wait} per wait", loop, "ns/launch")


def _added(times: dict[str, list[float]]) -> dict[str, float]:
    return {
        name: median(traced - alone for traced, alone in zip(each, times["bare"], strict=True))
        for name, each in times.items()
        if name != "bare"
    }


def _added_cost(bench: Bench, mode: str) -> None:
    command: Command = [bench.api_loop, mode, bench.scaled(500_000)]
    times = bench.compare(command, "ns/call", bench.rounds, peers=True)
    added = _added(times)
    bare = times.pop("bare")
    rows = [
        [name, spread(each), f"{added[name]:,.0f}", ratio(added[name], added["clshim"])]
        for name, each in times.items()
    ]
    print_table(
        mode,
        ["Tracer", "ns per call", "Added", "Times clshim's"],
        [["bare", spread(bare), "", ""], *rows],
    )


def _paired(bench: Bench, title: str, command: Command, unit: str) -> None:
    times = bench.compare(command, unit, bench.pairs, peers=False)
    bare = times.pop("bare")
    rows = [[name, spread(each, 1), slowdown(each, bare)] for name, each in times.items()]
    print_table(
        f"{title}, {bench.pairs} pairs",
        ["Tracer", unit, "Slower by (95% interval)"],
        [["bare", spread(bare, 1), ""], *rows],
    )
