"""Opening a workspace's MLflow store, with one message for whatever goes wrong in it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import mlflow
from mlflow import MlflowClient
from sqlalchemy import NullPool, create_engine

from pipeline.tracking.faults import STORE_ERRORS, explained
from pipeline.tracking.store import database_file, local_store, tracking_uri
from pipeline.workspace.workspace import Workspace

DATABASE_SERVERS = ("postgresql", "mysql", "mssql")
CLIENT_DEFAULTS = {
    # MLflow's own would wait four minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


@contextmanager
def open_store(workspace: Workspace, failed: str, reassurance: str = "") -> Iterator[MlflowClient]:
    """An error's message begins with `failed` and ends with `reassurance`."""
    os.environ.update(CLIENT_DEFAULTS | dict(os.environ))
    for inherited in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME"):
        os.environ.pop(inherited, None)
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)  # it logs tracebacks
    try:
        with local_store(workspace):
            uri = tracking_uri(workspace)
            if uri.startswith(DATABASE_SERVERS):
                # MLflow would try for 100 seconds, even with a wrong password.
                create_engine(uri, poolclass=NullPool).connect().close()
            mlflow.set_tracking_uri(uri)
            yield MlflowClient()
    except STORE_ERRORS as error:
        raise explained(error, database_file(workspace), failed, reassurance) from error
