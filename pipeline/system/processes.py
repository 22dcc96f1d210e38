"""Seeing to it that no process outlives the run that it belongs to."""

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil

SUPERVISOR = "AFA_SUPERVISOR"  # the id of the command or flow run that a process works for
GRACE_SECONDS = 5
CHECK_SECONDS = 0.5  # only where the system cannot signal the end of another process


@contextmanager
def supervised(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """A child whose whole tree ends with the block, also on Ctrl-C, SIGTERM and SIGHUP.

    It stays in this process group, so that a signal to the group reaches everything at once.
    """
    with _signals_as_interrupts(), subprocess.Popen(command, text=True, **options) as child:
        try:
            yield child
        finally:
            if child.poll() is None:
                tree = psutil.Process(child.pid)
                _stop([tree, *tree.children(recursive=True)])


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if in_main else ()
    # Left alone where a host such as Prefect, or nohup, has made its own arrangements.
    unhandled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


def _stop(processes: list[psutil.Process]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        deadline = time.monotonic() + GRACE_SECONDS
        for process in processes:
            _wait_for_first_exit([process], deadline)


def _wait_for_first_exit(processes: list[psutil.Process], deadline: float | None = None) -> None:
    """Unlike psutil's `wait`, this does not go on until the process has been reaped."""
    with ExitStack() as stack:
        exits = []
        with suppress(AttributeError, OSError):  # it takes Linux 5.3
            for process in processes:
                exits.append(os.pidfd_open(process.pid))
                stack.callback(os.close, exits[-1])
        while all(map(is_alive, processes)):
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and left <= 0:
                return
            select.select(exits, [], [], left if len(exits) == len(processes) else CHECK_SECONDS)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def exit_with_supervisors() -> None:
    """Stop, children and all, if the parent or the supervisor is killed outright."""
    ids = {os.getppid(), int(os.environ.get(SUPERVISOR, os.getppid()))}

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            _wait_for_first_exit([psutil.Process(pid) for pid in ids])
        _stop(psutil.Process().children(recursive=True))
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
