"""Starting a Prefect server on loopback, or finding the one in `PREFECT_API_URL`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from flows.runner.environment import DEFAULT_PORT, PREFECT_HOME
from pipeline.system.child import child_command
from pipeline.system.disk import require_room
from pipeline.system.failures import TemporaryError
from pipeline.system.loopback import UVICORN_OPTIONS, local_address, local_server, require_free
from pipeline.workspace.workspace import Workspace

API_URL = "PREFECT_API_URL"
# For its database and its copy of the pages. Short of room, it only prints tracebacks.
MEGABYTES_TO_START = 32


@contextmanager
def prefect_server(home: Workspace, port: int) -> Iterator[str]:
    """The address of its pages, once it answers."""
    if os.environ.get(API_URL):
        yield join_server()
        return
    require_free(port)
    require_room(home.root / PREFECT_HOME, MEGABYTES_TO_START)
    address = local_address(port)
    settings = {
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home.root / PREFECT_HOME / "pages"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default, any site that is open in the user's browser could start runs.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,
        "PREFECT_SERVER_LOGGING_LEVEL": "WARNING",
    }
    command = [*child_command("uvicorn"), "--factory", "prefect.server.api.server:create_app"]
    command += UVICORN_OPTIONS
    print("Starting Prefect and MLflow", flush=True)
    # In a session of its own, so that on Ctrl-C it outlasts the workers that talk to it.
    options = {"env": settings | dict(os.environ), "start_new_session": True}
    with local_server("Prefect", command, port, "/api/health", **options):
        os.environ[API_URL] = f"{address}/api"
        yield address


def join_server() -> str:
    """The address of a running server's pages."""
    os.environ[API_URL] = os.environ.get(API_URL) or f"{local_address(DEFAULT_PORT)}/api"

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
