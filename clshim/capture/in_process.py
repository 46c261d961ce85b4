"""Has the shim record the running interpreter, with or without `clshim trace` around it."""

import ctypes
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from clshim.capture.ctypes_watch import CtypesWatch
from clshim.capture.environment import shim_path
from clshim.errors import ClshimError

_USE_THE_LAUNCHER = "start Python under the launcher, as in `clshim trace python app.py`"


@cache
def loaded_shim() -> ctypes.CDLL | None:
    """The functions of csrc/shim/control.h, where the shim is in the process."""
    shim = ctypes.CDLL(None)
    if not hasattr(shim, "clshim_start"):
        return None
    shim.clshim_start.restype = shim.clshim_find_bypass.restype = ctypes.c_char_p
    return shim


class Recording:
    """This process's file. Under the launcher it is the launcher's, and is never paused."""

    def __init__(self, inherited: "Recording | None" = None) -> None:
        """A forked child passes its parent's."""
        self._ctypes: CtypesWatch | None = inherited._ctypes if inherited else None
        if not loaded_shim():
            self._ctypes = CtypesWatch()
        self._shim = loaded_shim() or _load_shim()
        self._folder: Path | None = None
        path = None if self._ctypes else self._shim.clshim_start(None)
        if not path:
            self._ctypes = self._ctypes or CtypesWatch()
            self._folder = _temporary_folder(inherited._folder if inherited else None)
            path = self._shim.clshim_start(bytes(self._folder))
            os.register_at_fork(after_in_child=self.pause)
        if not path:
            raise ClshimError(f"cannot record into {self._folder}: set TMPDIR to a disk with room")
        self.path = Path(os.fsdecode(path))

    def resume(self) -> None:
        if self._folder:
            self._shim.clshim_rebind()
            self._shim.clshim_start(None)

    def pause(self) -> None:
        if self._folder:
            self._shim.clshim_pause()

    def blind_spot(self) -> str | None:
        """How calls can get past the shim, if they can, and what to change."""
        if not self._ctypes:
            return None
        if library := self._ctypes.library:
            return f"cannot see OpenCL calls made through ctypes ({library}): {_USE_THE_LAUNCHER}"
        bypass = self._shim.clshim_find_bypass()
        if bypass is None:
            return None
        return (
            f"cannot see the OpenCL calls that go through {os.fsdecode(bypass) or 'the program'}: "
            f"{_USE_THE_LAUNCHER}, or, if it is a library linked to OpenCL, load it beforehand"
        )


def _load_shim() -> ctypes.CDLL:
    ctypes.CDLL(str(shim_path()), ctypes.RTLD_GLOBAL)
    loaded_shim.cache_clear()
    shim = loaded_shim()
    assert shim
    return shim


def _temporary_folder(parents: Path | None) -> Path:
    """A child's lies within its parent's, since a child often leaves without tidying up."""
    from multiprocessing.util import Finalize  # unlike atexit, it runs in workers, and in one only

    try:
        within = parents if parents and parents.is_dir() else None
        folder = Path(tempfile.mkdtemp(prefix="clshim-", dir=within)).absolute()
    except OSError as error:
        raise ClshimError(f"cannot make a temporary folder ({error}): set TMPDIR") from error
    Finalize(None, shutil.rmtree, (folder, True), exitpriority=0)
    return folder
