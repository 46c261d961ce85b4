"""What `clshim trace --check` costs the program."""

from collections.abc import Mapping
from statistics import median

from .figures import print_table, ratio, spread
from .runs import HERE, TRACE, Bench, Command, in_turn

CHECK: Command = [*TRACE, "--check"]
GEMM_SIZE = 64  # Oclgrind takes seconds for one product


def check(bench: Bench) -> None:
    loop = bench.build(HERE / "kernel_loop.c")
    launch: Command = [bench.api_loop, "launch", bench.scaled(10_000)]
    workloads: dict[str, tuple[Command, str]] = {"launch": (launch, "ns/call")}
    for shape in ("one-kernel", "two-kernels", "two-queues"):
        workloads[f"1 ms, {shape}"] = [loop, shape, bench.scaled(1000)], "us/launch"
    rows = []
    for name, (command, unit) in workloads.items():
        bare, checked = _figures(bench, {"bare": [], "check": CHECK}, command, unit).values()
        times = ratio(median(checked), median(bare))
        rows.append([name, unit, spread(bare), spread(checked), times])
    print_table("--check", ["Workload", "Unit", "Bare", "--check", "Times bare"], rows)


def oclgrind(bench: Bench) -> None:
    prefixes = {"bare": [], "--check": CHECK, "Oclgrind": ["oclgrind"]}
    gemm: Command = [bench.build(HERE / "gemm.c", "-l:libclblast.so.1"), bench.scaled(GEMM_SIZE)]
    times = _figures(bench, prefixes, gemm, "us/product")
    checked = median(times["--check"])
    rows = [[name, spread(each), ratio(median(each), checked)] for name, each in times.items()]
    title = f"CLBlast's SGEMM, {bench.scaled(GEMM_SIZE)} square"
    print_table(title, ["Run", "µs per product", "Times --check's"], rows)


def _figures(
    bench: Bench, prefixes: Mapping[str, Command], command: Command, unit: str
) -> dict[str, list[float]]:
    runs = in_turn({name: [*prefix, *command] for name, prefix in prefixes.items()}, bench.rounds)
    return {name: [run.figure(unit) for run in each] for name, each in runs.items()}
