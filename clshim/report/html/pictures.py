"""The figure's panels, each as an image of its own."""

import base64
import io
from dataclasses import dataclass

from markupsafe import Markup

from clshim.report.plot.choice import choose_panels
from clshim.report.plot.drawing import lone_panel, save
from clshim.report.plot.palette import FURTHER_FINDINGS, IN_THE_DARK, PAPER
from clshim.report.plot.panel import WIDE, Layout, Panel, narrow_layout
from clshim.report.plot.scene import Entry, Scene


@dataclass(frozen=True)
class Picture:
    panel: Panel
    address: Markup  # a data: URL. As an image, an SVG can neither run nor fetch anything
    narrow_address: Markup
    entry: Entry | None  # beside which it stands


def pictures(scene: Scene) -> list[Picture]:
    """A finding gets the first panel that shows it; the others are for the whole run."""
    drawn: list[Picture] = []
    for panel in choose_panels(scene, with_context=True):
        served = {picture.entry for picture in drawn}
        entry = next((entry for entry in _shown_by(scene, panel) if entry not in served), None)
        addresses = _address(scene, panel, WIDE), _address(scene, panel, narrow_layout(panel))
        drawn.append(Picture(panel, *addresses, entry))
    return drawn


def _shown_by(scene: Scene, panel: Panel) -> list[Entry]:
    """Those with a colour of their own, if there are several. Any timeline shows a death."""
    deaths = scene.alarms("crash")[:1] if panel.is_timed else []
    named = [entry for entry in panel.entries if entry.colour != FURTHER_FINDINGS]
    return sorted([*deaths, *(named or panel.entries[:1])], key=lambda entry: entry.number)


def _address(scene: Scene, panel: Panel, layout: Layout) -> Markup:
    svg = io.BytesIO()
    save(lone_panel(scene, panel, layout), svg, "svg")
    styled = svg.getvalue().replace(b"</style>", f"{_dark_style()}</style>".encode(), 1)
    return Markup("data:image/svg+xml;base64," + base64.b64encode(styled).decode())


def _dark_style() -> str:
    """The page's own style cannot reach into an image."""
    rules = [
        f'[style*="{part}: {light}"] {{{part}: {dark} !important}}'
        for light, dark in IN_THE_DARK.items()
        for part in ("fill", "stroke")
    ]
    rules.append(f'[fill="{PAPER}"] {{fill: {IN_THE_DARK[PAPER]}}}')  # behind hatching
    return f"@media (prefers-color-scheme: dark) {{{' '.join(rules)}}}"
