"""Running and reaching Prefect's and MLflow's servers, for this machine only."""

import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from afa.core.errors import InputError
from pipeline.system.failures import TemporaryError
from pipeline.system.processes import supervised

HOST = "127.0.0.1"
LOOPBACK_NAMES = (HOST, "localhost", "::1")
START_CHECK_SECONDS = 0.5
# Its default --app-dir is the working folder, where a user's file could shadow a library.
UVICORN_OPTIONS = ("--app-dir", os.devnull, "--log-level", "warning")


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
