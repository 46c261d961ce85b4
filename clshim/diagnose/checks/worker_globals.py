"""What a forked Python worker keeps to its end, and has no chance to release."""

from clshim.model.process import Process
from clshim.trace.format.layout import Rows, lib

_SET_UP_ONCE = (lib.TYPE_CONTEXT, lib.TYPE_QUEUE, lib.TYPE_PROGRAM, lib.TYPE_KERNEL)
_FORKING_FILES = ("multiprocessing/popen_fork.py", "multiprocessing/forkserver.py")


def is_worker_global(process: Process, rows: Rows) -> bool:
    """Whether all that one line left behind is a part of the worker's set-up.

    Such a worker leaves by os._exit, so Python never destroys its globals as it does a script's.
    """
    kept = process.tables.objects[rows[0]]
    if process.is_program or len(rows) > 1 or kept["type"] not in _SET_UP_ONCE:
        return False
    files = [f.file for f in process.frames(kept["created_stack"]) if f.file and not f.module]
    if process.header.exit_path is None:  # not every trace has it
        return any(file.endswith(_FORKING_FILES) for file in files)
    return bool(files) and process.header.exit_path == lib.EXIT_PATH_IMMEDIATE
