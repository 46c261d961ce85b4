"""What --heap costs a program that does little but allocate."""

from .figures import print_table, slowdown, spread
from .runs import HERE, TRACE, Bench, Command, in_turn


def heap(bench: Bench) -> None:
    loop: Command = [bench.build(HERE / "allocating_loop.c"), bench.scaled(2_000_000)]
    commands = {"bare": loop, "clshim --heap": [*TRACE, "--heap", *loop]}
    rows = _rows(commands, bench.pairs)
    if "heaptrack" in bench.peers:
        commands = {"bare": loop, "heaptrack": [*bench.peers["heaptrack"], *loop]}
        rows += _rows(commands, bench.rounds)
    header = ["Tool", "Pairs", "Bare, ns per block", "With it", "Slower by (95% interval)"]
    print_table("An allocation-heavy loop", header, rows)


def _rows(commands: dict[str, Command], pairs: int) -> list[list[str]]:
    runs = in_turn(commands, pairs)
    times = {name: [run.figure("ns/block") for run in each] for name, each in runs.items()}
    bare = times.pop("bare")
    return [
        [name, str(pairs), spread(bare, 1), spread(each, 1), slowdown(each, bare)]
        for name, each in times.items()
    ]
