"""What `clshim trace --device-time` costs, beside the peers that time the device."""

from .figures import print_table, slowdown, spread
from .runs import TRACE, Bench, Command, in_turn

OURS = "clshim --device-time"


def device_time(bench: Bench) -> None:
    launch: Command = [bench.api_loop, "launch", bench.scaled(10_000)]
    peers = {name: prefix for name, prefix in bench.peers.items() if name != "heaptrack"}
    prefixes: dict[str, Command] = {"bare": [], OURS: [*TRACE, "--device-time"], **peers}
    runs = in_turn({name: [*prefix, *launch] for name, prefix in prefixes.items()}, bench.pairs)
    times = {name: [run.figure("ns/call") for run in each] for name, each in runs.items()}
    rows = [
        [name, spread(each), *(_against(times, name, other) for other in ("bare", OURS))]
        for name, each in times.items()
    ]
    header = ["Tool", "ns per call", "Slower than bare (95% interval)", "Slower than clshim"]
    print_table(f"Device timing on `launch`, {bench.pairs} rounds", header, rows)


def _against(times: dict[str, list[float]], name: str, other: str) -> str:
    return "-" if name in ("bare", other) else slowdown(times[name], times[other])
