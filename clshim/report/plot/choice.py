"""Chooses the panels that have something to say, in the order of the findings."""

from collections.abc import Callable, Iterator

from clshim.diagnose.kinds import KINDS
from clshim.report.plot.allocation import allocation_panel
from clshim.report.plot.builds import builds_panel
from clshim.report.plot.device import device_panel
from clshim.report.plot.host import host_panel
from clshim.report.plot.iterations import iterations_panel
from clshim.report.plot.lifetimes import lifetimes_panel
from clshim.report.plot.misuse import misuse_panel
from clshim.report.plot.panel import Panel
from clshim.report.plot.scene import Entry, Scene
from clshim.report.plot.sites import sites_panel
from clshim.report.plot.stacked import memory_panel, objects_panel

_MOST_OWN_PANELS = 6
_PANELS: dict[str, Callable[[Scene, Entry], Panel | None]] = {  # by `Rule.panel`
    "allocation": lambda _, entry: allocation_panel(entry),
    "builds": builds_panel,
    "host": host_panel,
    "iterations": iterations_panel,
    "misuse": misuse_panel,
}


def choose_panels(scene: Scene, with_context: bool = False) -> list[Panel]:
    """`with_context` adds the views of the whole run that no finding calls for."""
    device = device_panel(scene)
    levels = list(filter(None, [device, memory_panel(scene), objects_panel(scene)]))
    panels = [*(panel for panel in levels if panel.entries), *_own_panels(scene)]
    panels.sort(key=lambda panel: panel.entries[0].number)
    context = [panel for panel in levels if not panel.entries]
    context.sort(key=lambda panel: panel is device)  # what objects hold comes first
    if lifetimes := lifetimes_panel(scene):
        (panels if lifetimes.entries else context).append(lifetimes)
    if worst_sites := sites_panel(scene):
        panels.append(worst_sites)
    if with_context and not scene.host_watched and (host := host_panel(scene, None)):
        context.append(host)
    if with_context or not panels:
        return panels + context
    if _needs_a_timeline(scene) and not any(panel.is_timed for panel in panels):
        return panels + context[:1]
    return panels


def _own_panels(scene: Scene) -> Iterator[Panel]:
    entries = scene.alarms(*(name for name in KINDS if KINDS[name].panel))[:_MOST_OWN_PANELS]
    if not scene.alarms("host-growth"):
        entries += scene.host_watched[:1]
    panels = (_PANELS[entry.finding.rule.panel or "host"](scene, entry) for entry in entries)
    return filter(None, panels)


def _needs_a_timeline(scene: Scene) -> bool:
    """To place a moment that no other panel explains, or show what filled the device."""
    for moment in scene.moments:
        if moment.entry is None or not moment.entry.finding.rule.panel:
            return True
        details = moment.entry.finding.details
        if details.get("live_bytes") and not details["pieces"]:
            return True
    return False
