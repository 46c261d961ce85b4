"""Stops a program with gdb, and sends one of its threads into the stub that loads the shim."""

import os
import re
import signal
import time
from contextlib import closing, suppress
from pathlib import Path

from clshim import procfs
from clshim.capture.attach.gdb import Gdb, GdbEndedError, GdbError
from clshim.capture.attach.modules import read_modules
from clshim.capture.attach.safe_point import (
    C_LIBRARY,
    RESTART_UNLESS_HANDLED,
    AddressSpace,
    Thread,
    choose_thread,
)
from clshim.capture.attach.stub import SYSTEM_CALL_BYTES, place_stub, stub_code
from clshim.capture.attach.target import Target, refused_ptrace
from clshim.errors import ClshimError

_MOST_FRAMES = 400
_EINTR = -4
# Any stop makes these fail with EINTR before they have done anything: the waits of epoll, signals,
# semaphores and AIO, and transfers on a socket that has a timeout.
_FAIL_WHEN_STOPPED = {232, 281, 441, 128, 65, 220, 208, 0, 1, 19, 20, 43, 44, 45, 46, 47, 288, 299}
_THREAD = re.compile(r'\{id="(\d+)",target-id="[^"]*?(?:LWP|process) (\d+)')
_FRAME = re.compile(r'addr="(0x\w+)",func="((?:[^"\\]|\\.)*)"')


def inject(target: Target, request: Path, deadline: float) -> None:
    """The program runs on between the tries, and afterwards, whatever happens."""
    code = stub_code()
    try:
        with closing(Gdb(deadline)) as gdb:
            with suppress(GdbError):  # now, rather than while the program waits
                gdb.ask(f"-file-exec-and-symbols /proc/{target.pid}/exe")
            while True:
                began = time.monotonic()
                if _try_once(gdb, target, code, request):
                    return
                pause = time.monotonic() - began
                if time.monotonic() + 3 * pause > deadline:
                    raise ClshimError(
                        "in the time allowed, it was never at a point where it could safely load "
                        "a library. It runs on unchanged: try again"
                    )
                time.sleep(pause)
    except GdbEndedError:
        _continue_if_stopped(target.pid)
        raise


def _try_once(gdb: Gdb, target: Target, code: bytes, request: Path) -> bool:
    try:
        gdb.attach(target.pid)
    except GdbError as error:
        raise refused_ptrace() if "not permitted" in str(error) else error from None
    listed = _THREAD.findall(gdb.ask("-thread-info"))
    threads = [_thread(gdb, int(number), int(tid) == target.pid) for number, tid in listed]
    space = AddressSpace(read_modules(target.pid, target.memory), target.program)
    _unwind(gdb, threads, space)
    if chosen := choose_thread(threads, space):
        address, stub = place_stub(code, space, chosen, request)
        gdb.ask(f"-data-write-memory-bytes {address:#x} {stub.hex()}")
        gdb.evaluate(f"$rip = {address + SYSTEM_CALL_BYTES:#x}", chosen.number)
    gdb.ask("-target-detach")
    return bool(chosen)


def _thread(gdb: Gdb, number: int, is_main: bool) -> Thread:
    """A wait that our stop has cut short is set to start again."""
    values = gdb.evaluate("{$orig_rax, $rax, $rsi, $rdx}", number)
    call, result, second, third = map(int, values.strip("{}").split(","))
    if call in _FAIL_WHEN_STOPPED and result == _EINTR:
        result = int(gdb.evaluate(f"$rax = {-RESTART_UNLESS_HANDLED}", number))
    return Thread(number, is_main, call, result, (second, third))


def _unwind(gdb: Gdb, threads: list[Thread], space: AddressSpace) -> None:
    """gdb reads only the libraries that turn up in the stacks: a driver's compiler is huge."""
    loaded, wanted = set(), set(space.with_roles(C_LIBRARY))
    while True:
        for module in wanted:
            if module.path.startswith("/"):
                gdb.load_symbols(module.path)
        loaded |= wanted
        for thread in threads:
            thread.frames = ()
            with suppress(GdbError):
                stack = gdb.ask(f"-stack-list-frames --thread {thread.number} 0 {_MOST_FRAMES}")
                thread.frames = [(int(at, 16), name) for at, name in _FRAME.findall(stack)]
        addresses = {address for thread in threads for address, _ in thread.frames}
        if not (wanted := set(filter(None, map(space.module_at, addresses))) - loaded):
            return


def _continue_if_stopped(pid: int) -> None:
    """A gdb that is killed as it attaches leaves its SIGSTOP behind."""
    time.sleep(0.1)
    with suppress(OSError):
        if procfs.stat(pid).state == "T":
            os.kill(pid, signal.SIGCONT)
