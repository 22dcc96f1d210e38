"""Starting a Prefect server on loopback, or finding the one in `PREFECT_API_URL`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from afa.errors import InputError
from flows.environment import DEFAULT_PORT
from flows.tethered import tethered
from pipeline.failures import TemporaryError
from pipeline.processes import supervised
from pipeline.tracking.server import HOST, answers, require_free
from pipeline.workspace import Workspace

API_URL = "PREFECT_API_URL"


@contextmanager
def sole_scheduler(home: Workspace) -> Iterator[None]:
    try:
        held = FileLock(home.state / "schedule.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"`afa schedule` is already running for {home.root}") from None
    with held:
        yield


@contextmanager
def prefect_server(home: Workspace, port: int) -> Iterator[str]:
    """The address of its pages, once it answers."""
    if os.environ.get(API_URL):
        yield join_server()
        return
    require_free(port)
    address = f"http://{HOST}:{port}"
    settings = {
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home.state / "prefect" / "pages"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default, any site that is open in the user's browser could start runs.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,
        "PREFECT_SERVER_LOGGING_LEVEL": "WARNING",
    }
    command = [*tethered("uvicorn"), "--factory", "prefect.server.api.server:create_app"]
    command += ["--host", HOST, "--port", str(port), "--log-level", "warning"]
    print("Starting Prefect and MLflow", flush=True)
    # In a session of its own, so that on Ctrl-C it outlasts the workers that talk to it.
    with supervised(command, env=settings | dict(os.environ), start_new_session=True) as server:
        while not answers(f"{address}/api"):
            if server.poll() is not None:
                raise TemporaryError("Prefect's server did not start; its messages are above")
            time.sleep(0.3)
        os.environ[API_URL] = f"{address}/api"
        yield address


def join_server() -> str:
    """The address of a running server's pages."""
    os.environ[API_URL] = os.environ.get(API_URL) or f"http://{HOST}:{DEFAULT_PORT}/api"

    from httpx import HTTPError, InvalidURL
    from prefect import get_client
    from prefect.settings import get_current_settings

    try:
        with get_client(sync_client=True) as client:
            client.read_work_pools(limit=1)  # unlike the health check, this tries the password
    except (HTTPError, InvalidURL, RuntimeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise TemporaryError(
            f"cannot use the Prefect server at {os.environ[API_URL]} ({reason}). Start "
            f"`afa schedule`, or set {API_URL} to a server's address, which ends in /api"
        ) from None
    return str(get_current_settings().ui_url)
