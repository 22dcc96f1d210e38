"""Child processes and loopback servers, none of which outlives the run that it belongs to."""

import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil

from afa.core.errors import InputError
from pipeline.system.failures import TemporaryError

SUPERVISOR = "AFA_SUPERVISOR"  # the id of the command or flow run that a process works for
GRACE_SECONDS = 5
CHECK_SECONDS = 0.5  # only where the system cannot signal the end of another process
HOST = "127.0.0.1"
LOOPBACK_NAMES = (HOST, "localhost", "::1")
START_CHECK_SECONDS = 0.5
# Its default --app-dir is the working folder, where a user's file could shadow a library.
UVICORN_OPTIONS = ("--app-dir", os.devnull, "--log-level", "warning")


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


def local_address(port: int) -> str:
    return f"http://{HOST}:{port}"


def bypass_proxy() -> None:
    """For this process and its children: clients send even calls to loopback to `HTTP_PROXY`."""
    proxies = urllib.request.getproxies()
    exempt = [host for host in map(str.strip, proxies.pop("no", "").split(",")) if host]
    if not proxies or exempt == ["*"]:
        return
    for scheme, address in proxies.items():  # macOS's own are ignored once any variable is set
        os.environ.setdefault(f"{scheme}_proxy", address)
    hosts = ",".join(dict.fromkeys([*exempt, *LOOPBACK_NAMES]))
    os.environ.update(no_proxy=hosts, NO_PROXY=hosts)


def require_free(port: int) -> None:
    if not 0 < port < 2**16:
        raise InputError(f"--port {port}: a port is a number from 1 to 65535")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"port {port}: {reason}; choose another with --port") from None


@contextmanager
def local_server(
    name: str, command: Sequence[str], port: int, health: str, **options: Any
) -> Iterator["subprocess.Popen[str]"]:
    """The server's process, once the path `health` answers."""
    with supervised([*command, "--host", HOST, "--port", str(port)], **options) as server:
        while not _answers(local_address(port) + health):
            if server.poll() is not None:
                raise TemporaryError(f"{name}'s server did not start; its messages are above")
            time.sleep(START_CHECK_SECONDS)
        yield server


def _answers(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(url, timeout=5):
        return True
    return False


def child_command(module: str) -> list[str]:
    """`python -m module`, ending when this process does.

    The child is told this process's id, as it may be an orphan by the time it could ask.
    """
    return [sys.executable, "-P", "-u", "-m", __name__, str(os.getpid()), module]


if __name__ == "__main__":
    _, os.environ[SUPERVISOR], *sys.argv = sys.argv
    exit_with_supervisors()
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
