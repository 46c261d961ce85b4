"""`clshim history`: a line for each call in one object's life, and what became of it."""

from collections.abc import Iterable, Iterator

from clshim import units
from clshim.model.process import Ending
from clshim.query.batches import Batch
from clshim.query.object_history import ACTION_NAMES, ObjectHistory
from clshim.report.call_text import ESTIMATE_LEGEND, TIMING_HEADING, CallText, process_name, remark
from clshim.report.columns import Labels, digits, joined

_WHEN = {
    Ending.RUNNING: "so far, and the process is running",
    Ending.DETACHED: "when clshim detached",
    Ending.EXITED: "when the process exited",
    Ending.REPLACED: "when the process called exec",
    Ending.SIGNALLED: "when the process was killed",
}


def history(followed: ObjectHistory, batches: Iterable[Batch]) -> Iterator[bytes]:
    """Nothing at all where there is no such object."""
    process = followed.name.process
    text = CallText(process)
    actions = Labels(lambda action: ACTION_NAMES[action].ljust(8))
    owner = process_name(process).removeprefix(process.prefix).lstrip()
    heading = f"{followed.name} in {owner}\n{TIMING_HEADING}WHAT    REFS  CALL\n"
    for batch in batches:
        entries = followed.entries(batch)
        if len(rows := entries.rows):
            columns = [*text.timing(batch, rows), actions(entries.actions)]
            columns += [digits(entries.references, width=4), b"  ", *text.line(batch, rows)]
            columns += [remark(entries.is_late, b"  <- no reference was left"), b"\n"]
            yield heading.encode() + joined(columns)
            heading = ""
    if text.has_shown_estimate:
        yield f"{ESTIMATE_LEGEND}\n".encode()
    if not heading:
        yield f"{fate(followed)}\n".encode()


def fate(followed: ObjectHistory) -> str:
    process = followed.name.process
    when = _WHEN.get(process.ending) if process.is_complete else None
    when = when or "where the trace ends"
    if references := followed.references:
        return f"Still held, by {units.counted(references, 'reference')}, {when}."
    if references == 0:
        return f"Released, but kept alive by another object {when}."
    return "Released."
