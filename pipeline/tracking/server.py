"""Serving a workspace's MLflow."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from afa_mlflow import ARTIFACTS
from pipeline.system.processes import (
    UVICORN_OPTIONS,
    child_command,
    local_address,
    local_server,
    require_free,
)
from pipeline.tracking.store import tracking_uri
from pipeline.workspace.workspace import Workspace

SERVER_SETTINGS = {
    # Job runners are a handful of large processes, for features that afa does not use.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "PYTHONSAFEPATH": "1",  # for the uvicorn that MLflow starts
    "PYTHONWARNINGS": "ignore",
}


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
    # Only now, as MLflow takes long to import.
    from pipeline.tracking.connection import open_store
    from pipeline.tracking.versions import refresh_examples

    # Closed again, as runs must be free to write while the pages are open.
    with open_store(workspace, "could not open MLflow") as client:
        refresh_examples(client)
    command = [*child_command("mlflow"), "server", "--backend-store-uri", uri, "--workers", "1"]
    command += ["--artifacts-destination", str(workspace.root / ARTIFACTS)]
    command += ["--uvicorn-opts", " ".join(UVICORN_OPTIONS)]
    options = {"cwd": workspace.root, "env": os.environ | SERVER_SETTINGS}
    with local_server("MLflow", command, port, "/health", **options) as server:
        yield local_address(port), server
