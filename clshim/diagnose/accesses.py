"""Words and rules that the checks on commands' accesses to memory share."""

from clshim.diagnose.incidents import Incident
from clshim.model.process import Process
from clshim.model.tables import Access
from clshim.trace.gaps import Reason

_HIDING = {Reason.TOO_MANY_LOOKUPS, Reason.DEEP_BOUND, Reason.PRELOADED_AHEAD}


def saw_every_call(incident: Incident) -> bool:
    """A wait or a write that went past the shim would make correct code look wrong."""
    return not any(gap.reason in _HIDING for gap in incident.process.problems)


def kernel_name(process: Process, access: Access) -> str:
    return process.text(access.kernel_name) or "(unnamed)"


def argument_name(process: Process, access: Access) -> str:
    """Such as `argument 1 (children)`."""
    parameters = process.notes.check.parameters.get(access.parameters, ())
    name = parameters[access.argument].name if access.argument < len(parameters) else ""
    return f"argument {access.argument}" + f" ({name})" * bool(name)


def command_of(process: Process, access: Access) -> str:
    return f"kernel {kernel_name(process, access)}" if access.is_launch else access.call
