"""The size that was asked for, against each device's limit."""

from dataclasses import dataclass

from matplotlib.axes import Axes

from clshim import units
from clshim.diagnose.wording import place
from clshim.report.plot import palette
from clshim.report.plot.lettering import LABEL
from clshim.report.plot.panel import PLOT_WIDTH, Key, Panel
from clshim.report.plot.scene import Entry

_MOST_DEVICES = 4
_ROW_HEIGHT = 0.52
_FULL_BAR = 0.86  # of the width; a longer one is cut, and ends in an arrow


@dataclass(frozen=True)
class _Bar:
    label: str
    bytes: int
    key: Key
    wanted: int = 0  # what it should have reached


def allocation_panel(entry: Entry) -> Panel | None:
    details = entry.finding.details
    asked = details.get("unsigned_32_bit_bytes") or details["requested_bytes"]
    if not 0 < asked < 1 << 63:
        return None
    bars = [_request(entry, asked), *_limits(entry, asked), *_pressure(entry, asked)]
    scale = max(asked, *(bar.wanted for bar in bars), *(bar.bytes for bar in bars[:2]))
    scale = min(max(bar.bytes for bar in bars), scale * 1.3) if len(bars) > 2 else scale
    scale = max(scale, *(bar.wanted for bar in bars))

    def draw(axes: Axes) -> None:
        axes.set_ylim(len(bars), 0)
        for row, bar in enumerate(bars):
            _draw_bar(axes, row, bar, _FULL_BAR / scale, entry.colour)

    return Panel(
        "Size against limit",
        "a device's limit for one allocation is its CL_DEVICE_MAX_MEM_ALLOC_SIZE",
        draw,
        [bar.key for bar in bars],
        [entry],
        len(bars) * _ROW_HEIGHT,
        has_x_axis=False,
    )


def _request(entry: Entry, asked: int) -> _Bar:
    finding = entry.finding
    label = f"{finding.call} {'needed' if finding.details.get('at_first_use') else 'asked for'} "
    if asked == finding.details["requested_bytes"]:
        label += units.size(asked)
    else:
        label += f"{units.size(finding.details['requested_bytes'])}, which is {units.size(asked)} "
        label += "if it overflowed a 32-bit int"
    outcome = "refused" if entry.kind == "failed-allocation" else "granted, but not portable"
    return _Bar(label, asked, Key(outcome, place(finding.site), entry.colour, entry.number))


def _limits(entry: Entry, asked: int) -> list[_Bar]:
    """The deciding device first."""
    details = entry.finding.details
    devices = sorted(
        enumerate(details["devices"], 1),
        key=lambda pair: pair[1]["limit_bytes"] != details["limit_bytes"],
    )
    bars = []
    for number, device in devices[:_MOST_DEVICES]:
        limit = device["limit_bytes"]
        which = f"device {number}, " if len(devices) > 1 else ""
        key = Key("large enough", "", palette.BLAMELESS[1])
        if limit < asked:
            pieces = f"it takes {-(-asked // limit):,} pieces" if limit else ""
            key = Key(f"{units.size(asked - limit)} too small", pieces, palette.BLAMELESS[0])
        label = f"{units.size(limit)} limit of {which}{device['name']}"
        bars.append(_Bar(label, limit, key, asked))
    return bars


def _pressure(entry: Entry, asked: int) -> list[_Bar]:
    """What else may explain a failure that the limit for one allocation does not."""
    details = entry.finding.details
    if details["pieces"] or "unsigned_32_bit_bytes" in details:
        return []
    live, memory = details["live_bytes"], details["global_memory_bytes"]
    bars = []
    if granted := details["largest_granted_bytes"]:
        key = Key("succeeded", "", palette.BLAMELESS[1])
        bars.append(_Bar(f"{units.size(granted)}, the largest size granted before", granted, key))
    if memory and live:
        free, wanted = max(memory - live, 0), 0 if details.get("at_first_use") else asked
        label = f"{units.size(free)} left of {units.size(memory)}, with {units.size(live)} live"
        key = Key("too little" if free < wanted else "left", "global memory", palette.OTHER)
        bars.append(_Bar(label, free, key, wanted))
    return bars


def _draw_bar(axes: Axes, row: int, bar: _Bar, per_byte: float, alarm: str) -> None:
    axes.text(0, row + 0.3, LABEL.fit(bar.label, PLOT_WIDTH), **LABEL.options)
    length = max(bar.bytes * per_byte, 0.002)
    middle, thickness = row + 0.62, 0.42
    if length > 0.98:
        top, bottom = middle - thickness / 2, middle + thickness / 2
        axes.fill([0, 0.98, 1, 0.98, 0], [top, top, middle, bottom, bottom], bar.key.colour, lw=0)
    else:
        axes.barh(middle, length, thickness, color=bar.key.colour)
    if bar.wanted > bar.bytes:
        missing = (bar.wanted - bar.bytes) * per_byte
        axes.barh(middle, missing, thickness, length, fc="none", ec=alarm, hatch="////", lw=0.8)
