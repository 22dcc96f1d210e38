"""What the commands set up for Prefect and for flow runs, before Prefect is imported."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afa.core.errors import InputError
from pipeline.system.failures import TemporaryError, require_room
from pipeline.system.processes import (
    UVICORN_OPTIONS,
    bypass_proxy,
    child_command,
    local_address,
    local_server,
    require_free,
)
from pipeline.workspace import STATE

PREFECT_HOME = STATE / "prefect"
DEFAULT_PORT = 4200
DEFAULT_POOL = "afa"
POOL = "AFA_POOL"
FOLDER = "AFA_FOLDER"
MLFLOW_ADDRESS = "AFA_MLFLOW_ADDRESS"
PLAIN_NAME = re.compile(r"(?!prefect)\w[\w-]{0,63}", re.IGNORECASE)  # Prefect reserves its own
PREFECT_DEFAULTS = {
    "PREFECT_WORKER_QUERY_SECONDS": "5",  # the most that a worker idles between two cells
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
API_URL = "PREFECT_API_URL"
# For its database and its copy of the pages. Short of room, it only prints tracebacks.
MEGABYTES_TO_START = 32


def set_up_prefect(root: Path) -> None:
    """For this process and its children. Call it before importing Prefect."""
    home = root / PREFECT_HOME
    home.mkdir(parents=True, exist_ok=True)
    os.environ.update(PREFECT_DEFAULTS | {"PREFECT_HOME": str(home)} | dict(os.environ))
    bypass_proxy()
    if data := os.environ.get("AFA_DATA"):  # stages run in other folders
        os.environ["AFA_DATA"] = str(Path(data).expanduser().absolute())


def worker_folder() -> Path:
    """In a flow run: the folder that `afa schedule` or `afa worker` was given."""
    return Path(os.environ[FOLDER])


def require_plain_name(option: str, name: str) -> None:
    if not PLAIN_NAME.fullmatch(name):
        raise InputError(
            f"{option} {name}: use up to 64 letters, digits, _ and -, not starting with 'prefect'"
        )


@contextmanager
def prefect_server(root: Path, port: int) -> Iterator[str]:
    """The address of its pages, once it answers."""
    if os.environ.get(API_URL):
        yield join_server()
        return
    require_free(port)
    require_room(root / PREFECT_HOME, MEGABYTES_TO_START)
    address = local_address(port)
    settings = {
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(root / PREFECT_HOME / "pages"),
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
