"""Serving a workspace's MLflow on loopback."""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from afa.errors import InputError
from pipeline.failures import TemporaryError
from pipeline.processes import supervised
from pipeline.tracking.store import ARTIFACTS, local_store, tracking_uri
from pipeline.workspace import Workspace

HOST = "127.0.0.1"


@contextmanager
def mlflow_pages(
    workspace: Workspace, port: int
) -> Iterator[tuple[str, "subprocess.Popen[str] | None"]]:
    """The address, once it answers, and the server, unless one is running elsewhere."""
    uri = tracking_uri(workspace)
    if uri.startswith(("http://", "https://")):
        yield uri, None
        return
    require_free(port)
    with local_store(workspace):
        pass  # created if need be; runs must be free to write while the pages are open
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--backend-store-uri", uri]
    command += ["--artifacts-destination", str(workspace.root / ARTIFACTS)]
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--uvicorn-opts", "--log-level warning"]
    # Job runners are a handful of large processes, for features that afa does not use.
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with supervised(command, cwd=workspace.root, env=environment) as server:
        address = f"http://{HOST}:{port}"
        while not answers(address):
            if server.poll() is not None:
                raise TemporaryError("MLflow's server did not start; its messages are above")
            time.sleep(0.3)
        yield address, server


def require_free(port: int) -> None:
    if not 0 < port < 2**16:
        raise InputError(f"--port {port}: a port is a number from 1 to 65535")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"port {port}: {reason}; choose another with --port") from None


def answers(address: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"{address}/health", timeout=5):
        return True
    return False
