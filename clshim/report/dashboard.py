"""One screen of `clshim watch`."""

import shlex
import signal
import time
from collections.abc import Callable, Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from clshim import units
from clshim.model.monitor import ALL_SITES, Level, Monitor, Snapshot
from clshim.model.process import Process
from clshim.opencl.types import OBJECT_TYPES
from clshim.printable import printable
from clshim.trace.frames import describe
from clshim.trace.layout import lib

_KINDS = dict(enumerate(OBJECT_TYPES)) | {lib.KIND_MAPPING: "mapping", lib.KIND_BACKLOG: "backlog"}
_LONG_CALL_NS = 10**9

Key = tuple[int, int]


def dashboard(monitor: Monitor, height: int) -> RenderableType:
    """As many sites are listed as fit in `height` lines."""
    head = [_line(_title(monitor), "bold"), *(_line(each, "yellow") for each in _alerts(monitor))]
    if not monitor.model.processes:
        waiting = "No OpenCL call was seen." if monitor.has_ended else "Waiting for an OpenCL call."
        return Group(*head, _line(waiting))
    now, earlier = monitor.now, monitor.earlier
    if monitor.running and all(process.header.stopped for process in monitor.running):
        earlier = None  # a rate of 0 would be untrue
    head += map(_line, _overview(monitor, earlier))

    types = sorted(key for key in now.levels if key[1] == ALL_SITES)
    types = [key for key in types if key[0] < lib.TYPE_COUNT or now.levels[key].count]
    parts: list[RenderableType] = [*head, "", _table(monitor, earlier, types, by_site=False)]
    sites = _ranked_sites(now, earlier)
    room = max(height - len(head) - len(types) - 5, 1)
    if sites:
        parts += ["", _table(monitor, earlier, sites[:room], by_site=True)]
    if len(sites) > room:
        parts.append(_line(f"and {units.counted(len(sites) - room, 'more site')}", "dim"))
    return Group(*parts)


def _title(monitor: Monitor) -> str:
    model = monitor.model
    runs = [part.run for part in model.parts if part.run]
    command = shlex.join(runs[0].command) if runs else str(model.path)
    if not monitor.has_ended:
        age = units.duration(_now_ns(monitor))
        count = len(monitor.running)
        among = f", {units.counted(count, 'process')}" if len(model.processes) > 1 else ""
        return f"Running for {age}{among}: {command}"
    killers = [run.signal for run in runs if run.signal]
    codes = [run.exit_code for run in runs if run.exit_code is not None]
    if killers:
        name = signal.Signals(killers[0]).name if killers[0] in set(signal.Signals) else killers[0]
        return f"Killed by signal {name}: {command}"
    return f"Exited with status {max(codes)}: {command}" if codes else f"Ended: {command}"


def _alerts(monitor: Monitor) -> Iterator[str]:
    for reason in dict.fromkeys(process.header.stopped for process in monitor.model.processes):
        if reason:
            yield f"Recording stopped: {reason}. Later calls are not counted."


def _overview(monitor: Monitor, earlier: Snapshot | None) -> Iterator[str]:
    now = monitor.now

    def rate(measure: Callable[[Snapshot], int], shown: Callable[[float], str]) -> str:
        per_second = _rate(now, earlier, measure)
        return f" ({shown(per_second)}/s)" if per_second else ""

    held = "Held at the end" if monitor.has_ended else "OpenCL memory"
    figures = [
        f"Calls {now.calls:,}" + rate(lambda each: each.calls, _number),
        f"{held} {units.size(_held_bytes(now))}" + rate(_held_bytes, _signed(units.size)),
    ]
    if now.host_bytes is not None:
        figures.append(f"Host memory {units.size(now.host_bytes)}{_host_rate(monitor)}")
    yield "   ".join(figures)
    if mark := monitor.latest_mark:
        yield f"Latest mark, at {units.duration(mark.time_ns)}: {mark.text}"
    yield from _longest_call(monitor)


def _host_rate(monitor: Monitor) -> str:
    earlier = monitor.earlier if monitor.earlier and monitor.earlier.host_bytes else None
    per_second = _rate(monitor.now, earlier, lambda each: each.host_bytes or 0)
    return f" ({_signed(units.size)(per_second)}/s)" if per_second else ""


def _longest_call(monitor: Monitor) -> Iterator[str]:
    recording = [process for process in monitor.running if not process.header.stopped]
    calls = [(call, process) for process in recording for call in process.in_flight]
    if calls:
        call, process = min(calls, key=lambda pair: pair[0].start_ns)
        if (lasted := _now_ns(monitor) - call.start_ns) >= _LONG_CALL_NS:
            site = _stack_site(process, call.stack)
            yield f"Inside {call.function} for {units.duration(lasted)}, from {site}"


def _stack_site(process: Process, stack: int) -> str:
    site = process.stacks.site(stack)
    return describe(site) if site else "an unknown place"


def _ranked_sites(now: Snapshot, earlier: Snapshot | None) -> list[Key]:
    """Those that grow come first, then those with the largest share of the bytes or objects."""
    held = {key: level for key, level in now.levels.items() if level.count or level.bytes}
    held = {key: level for key, level in held.items() if key[1] != ALL_SITES}
    all_objects = sum(level.count for level in held.values()) or 1
    all_bytes = sum(level.bytes for level in held.values()) or 1

    def rank(key: Key) -> tuple[bool, float]:
        level, before = held[key], (earlier or now).levels.get(key, Level())
        grows = level.count > before.count or level.bytes > before.bytes
        return grows, max(level.count / all_objects, level.bytes / all_bytes)

    return sorted(held, key=rank, reverse=True)


def _table(monitor: Monitor, earlier: Snapshot | None, keys: list[Key], by_site: bool) -> Table:
    table = Table(box=None, pad_edge=False, header_style="reverse", expand=by_site)
    table.add_column("TYPE", no_wrap=True, width=max(7, *(len(_KINDS[k]) for k, _ in keys), 0))
    last = "CREATED" if monitor.has_ended else "CREATED/s"
    for heading in ["LIVE", "BYTES", last] if monitor.has_ended else _RUNNING_HEADINGS:
        table.add_column(heading, justify="right", no_wrap=True, min_width=8)
    if by_site:
        table.add_column("SITE", no_wrap=True, overflow="ellipsis", ratio=1)
    for key in keys:
        site = monitor.model.sites[key[1]] if by_site else None
        place = [_line(describe(site) if site else "an unknown place")] if by_site else []
        table.add_row(_KINDS[key[0]], *_figures(monitor, earlier, key), *place)
    return table


_RUNNING_HEADINGS = ["LIVE", "LIVE/s", "BYTES", "BYTES/s", "CREATED/s"]


def _figures(monitor: Monitor, earlier: Snapshot | None, key: Key) -> list[RenderableType]:
    level = monitor.now.levels[key]
    count, size = f"{level.count:,}", units.size(level.bytes) if level.bytes else "-"
    if monitor.has_ended:
        return [count, size, f"{level.created:,}"]

    def rate(column: str, shown: Callable[[float], str], rising: str = "") -> Text:
        def measure(snapshot: Snapshot) -> int:
            return int(getattr(snapshot.levels.get(key, Level()), column))

        per_second = _rate(monitor.now, earlier, measure)
        return (
            Text(shown(per_second), rising if per_second > 0 else "") if per_second else Text("-")
        )

    growth = rate("count", _signed(_number), "bold red")
    swelling = rate("bytes", _signed(units.size), "bold red")
    return [count, growth, size, swelling, rate("created", _number)]


def _rate(now: Snapshot, earlier: Snapshot | None, measure: Callable[[Snapshot], int]) -> float:
    return (measure(now) - measure(earlier)) / (now.seconds - earlier.seconds) if earlier else 0


def _held_bytes(snapshot: Snapshot) -> int:
    return sum(
        snapshot.levels.get((kind, ALL_SITES), Level()).bytes for kind in range(lib.TYPE_COUNT)
    )


def _now_ns(monitor: Monitor) -> int:
    return max(time.time_ns() - (monitor.model.start_wall_ns or time.time_ns()), 0)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _signed(shown: Callable[[float], str]) -> Callable[[float], str]:
    return lambda value: ("+" if value > 0 else "-") + shown(abs(value))


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="ellipsis")
