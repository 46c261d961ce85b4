"""`clshim history`: a line for each call in one object's life, and what became of it."""

from collections.abc import Iterable, Iterator

from clshim import units
from clshim.model.process import Ending
from clshim.query.batches import Batch
from clshim.query.object_history import AS_ARGUMENT, Life
from clshim.report.call_text import TIMING_HEADING, CallText, process_name, remark
from clshim.report.columns import Labels, digits, joined
from clshim.trace.format.layout import lib

_ACTIONS = {
    lib.ACTION_CREATE: "create",
    lib.ACTION_RETAIN: "retain",
    lib.ACTION_RELEASE: "release",
    lib.ACTION_USE: "use",
    lib.ACTION_HOLD: "use",
    lib.ACTION_BORROW: "borrow",
    AS_ARGUMENT: "argument",
}
_WHEN = {
    Ending.RUNNING: "so far, and the process is running",
    Ending.EXITED: "when the process exited",
    Ending.REPLACED: "when the process called exec",
    Ending.SIGNALLED: "when the process was killed",
}


def history(life: Life, batches: Iterable[Batch]) -> Iterator[bytes]:
    """Nothing at all where there is no such object."""
    process = life.name.process
    text = CallText(process)
    actions = Labels(lambda action: _ACTIONS[action].ljust(8))
    owner = process_name(process).removeprefix(process.prefix).lstrip()
    heading = f"{life.name} in {owner}\n{TIMING_HEADING}WHAT    REFS  CALL\n"
    for batch in batches:
        if len(steps := life.steps(batch)):
            rows = steps["row"]
            columns = [*text.timing(batch, rows), actions(steps["action"])]
            columns += [digits(steps["references"], width=4), b"  ", *text.line(batch, rows)]
            columns += [remark(steps["is_late"], b"  <- no reference was left"), b"\n"]
            yield heading.encode() + joined(columns)
            heading = ""
    if not heading:
        yield f"{_fate(life)}\n".encode()


def _fate(life: Life) -> str:
    process = life.name.process
    when = _WHEN.get(process.ending) if process.is_complete else None
    when = when or "where the trace ends"
    if life.references:
        return f"Still held, by {units.counted(life.references, 'reference')}, {when}."
    if life.is_kept_alive:
        return f"Released, but kept alive by another object {when}."
    return "Released."
