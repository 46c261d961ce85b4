"""Signals reach the program once, whoever they were sent to, and job control works."""

import os
import signal
import sys
from signal import SIGCONT, SIGHUP, SIGINT, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1

import pexpect
import pytest
from support import CLSHIM, kinds, process_state, report_of, wait_until


def like_timeout(pid, number):
    os.kill(pid, number)
    os.killpg(pid, number)


@pytest.mark.parametrize(
    ("send", "number"),
    [
        *[(os.kill, number) for number in (SIGTERM, SIGINT, SIGHUP, SIGUSR1)],
        *[(os.killpg, number) for number in (SIGTERM, SIGINT, SIGHUP)],
        (like_timeout, SIGTERM),
    ],
)
def test_a_signal_arrives_once(session, send, number):
    traced = session("--no-report")
    traced.order(f"catch {number:d}")
    send(traced.clshim.pid, number)
    assert traced.order("caught 1") == 1
    assert traced.finish() == (0, "")


def test_each_of_several_signals_arrives_once(session):
    traced = session("--no-report")
    traced.order(f"catch {SIGTERM:d}")
    for count, send in enumerate([os.killpg, os.kill, os.killpg], 1):
        send(traced.clshim.pid, SIGTERM)
        assert traced.order(f"caught {count}") == count


def test_a_signal_for_the_group_follows_a_program_that_has_left_it(session):
    traced = session("--no-report", inside=["setsid"])
    traced.order(f"catch {SIGTERM:d}")
    os.killpg(traced.clshim.pid, SIGTERM)
    assert traced.order("caught 1") == 1


@pytest.mark.parametrize("send", [os.kill, like_timeout])
def test_the_report_comes_after_a_fatal_signal(session, send):
    traced = session()
    send(traced.clshim.pid, SIGTERM)
    traced.clshim.wait()
    status, said = traced.finish()
    assert status == 128 + SIGTERM and "SIGTERM" in said
    report = report_of(traced.path)
    assert report["processes"][0]["signal"] == SIGTERM
    assert kinds(report) == ["unjudged"]


def test_stopping_clshim_stops_the_program(session):
    traced = session("--no-report")
    os.kill(traced.clshim.pid, SIGTSTP)
    wait_until(lambda: process_state(traced.pid) == process_state(traced.clshim.pid) == "T")
    os.kill(traced.clshim.pid, SIGCONT)
    assert traced.order("churn 1") == 1
    assert traced.finish() == (0, "")


def test_stopping_and_continuing_only_the_program_does_not_strand_clshim(session):
    traced = session("--no-report")
    os.kill(traced.pid, SIGSTOP)
    wait_until(lambda: process_state(traced.pid) == "T")
    os.kill(traced.pid, SIGCONT)
    assert traced.finish() == (0, "")


@pytest.fixture
def shell(tmp_path):
    """An interactive bash on a terminal of its own."""
    options = {"env": os.environ | {"PS1": "ready> ", "HISTFILE": ""}, "cwd": tmp_path}
    with pexpect.spawn("bash", ["--norc", "-i"], encoding="utf-8", **options) as terminal:
        terminal.expect("ready> ")
        yield terminal


def test_the_keyboard_works_as_untraced(shell, build):
    shell.sendline(f"{CLSHIM} trace {build('capture/obeys.c')}")
    shell.sendline(f"catch {SIGINT:d}")
    shell.expect(r"\d+\r\n2\r\n")
    shell.sendintr()
    shell.sendline("caught 1")
    shell.expect(r"caught 1\r\n1\r\n")

    shell.sendcontrol("z")
    shell.expect("Stopped.*ready> ")
    shell.sendline("fg")
    shell.expect("obeys")
    shell.sendline("churn 77")
    shell.expect(r"\n77\r\n")
    shell.sendeof()
    shell.expect("ready> ")
    shell.sendline("echo status $?")
    shell.expect("status 0")


def test_a_program_that_suspends_itself_returns_the_prompt(shell):
    shell.sendline(f"{CLSHIM} trace --no-report sh -c 'kill -TSTP $$; test -t 0 -a -t 1'")
    shell.expect("Stopped.*ready> ")
    shell.sendline("fg; echo status $?")
    shell.expect("status 0")


def test_a_hang_up_reaches_the_program_when_only_clshim_is_told(tmp_path):
    """The kernel tells only the leader of a terminal's session."""
    program = [sys.executable, "-c", "import time; print('ready'); time.sleep(60)"]
    # The tests themselves may run under nohup.
    terminal = pexpect.spawn(
        "env", ["--default-signal=HUP", CLSHIM, "trace", *program], cwd=tmp_path
    )
    terminal.expect("ready\r\n")
    terminal.ptyproc.fileobj.close()
    assert terminal.wait() == 128 + signal.SIGHUP
