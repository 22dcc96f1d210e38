"""Opening a workspace's MLflow store, with one message for whatever goes wrong in it."""

import errno
import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mlflow
import requests
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException, RestException
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from afa.core.errors import InputError
from pipeline.system.failures import NO_ROOM, TemporaryError, no_room_error
from pipeline.tracking.store import LOGIN_IN_ADDRESS, database_file, local_store, tracking_uri
from pipeline.workspace.workspace import Workspace

DATABASE_SERVERS = ("postgresql", "mysql", "mssql")
CLIENT_DEFAULTS = {
    # MLflow's own would wait four minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
# requests' errors are OSErrors. MLflow imports a store's driver only when it needs it.
STORE_ERRORS = (MlflowException, SQLAlchemyError, sqlite3.Error, OSError, ImportError)
PASSING_NETWORK_ERRORS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    requests.exceptions.RetryError,
    ConnectionError,
    TimeoutError,
)
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
# Drivers raise one class, without a code, for a server that is down and for one that says no.
REFUSED_LOGIN = re.compile(
    "authentication failed|no password|pg_hba|access denied|login failed|does not exist"
    "|unknown database",
    re.IGNORECASE,
)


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
        raise _explained(error, database_file(workspace), failed, reassurance) from error


def _explained(error: Exception, database: Path | None, failed: str, reassurance: str) -> Exception:
    """The error to raise in its place. `database` is the SQLite file, if the store is one."""
    causes = _causes(error)
    if disk_error := _disk_error(causes, database):
        return disk_error
    if missing := next((cause for cause in causes if isinstance(cause, ImportError)), None):
        advice = f"the store needs the Python package {missing.name or missing}; install it"
        return InputError(f"{failed}: {advice}. {reassurance}".rstrip())
    reason = LOGIN_IN_ADDRESS.sub("", str(error).strip().partition("\n")[0]).rstrip(".")
    if _may_pass(causes):
        return TemporaryError(f"{failed}: {reason}. Try again later. {reassurance}".rstrip())
    store = database or "MLFLOW_TRACKING_URI and its login"
    return InputError(f"{failed}: {reason}. Check {store}. {reassurance}".rstrip())


def _causes(error: BaseException | None) -> list[BaseException]:
    """MLflow wraps most errors in its own, with a code that says little."""
    chain = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return chain


def _disk_error(causes: list[BaseException], database: Path | None) -> OSError | None:
    if any(isinstance(cause, (RestException, *PASSING_NETWORK_ERRORS)) for cause in causes):
        return None
    for cause in causes:
        if isinstance(cause, sqlite3.Error) and (code := _sqlite_code(cause)):
            if code == sqlite3.SQLITE_FULL and database:
                return no_room_error(database)
            if code not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
                return OSError(errno.EIO, str(cause), str(database))
        if isinstance(cause, OSError) and cause.errno and cause.filename:
            return OSError(cause.errno, cause.strerror, cause.filename2 or cause.filename)
    if database and NO_ROOM.search(text := " ".join(map(str, causes))):
        return no_room_error(database.parent, text)
    return None


def _may_pass(causes: list[BaseException]) -> bool:
    if any(isinstance(cause, requests.exceptions.SSLError) for cause in causes):
        return False  # a kind of ConnectionError
    for cause in reversed(causes):
        if isinstance(cause, PASSING_NETWORK_ERRORS):
            return True
        if isinstance(cause, sqlite3.Error):
            return _sqlite_code(cause) == sqlite3.SQLITE_BUSY
        if isinstance(cause, OperationalError):
            return not REFUSED_LOGIN.search(str(cause))
        if isinstance(cause, requests.HTTPError) and cause.response is not None:
            return cause.response.status_code in PASSING_STATUSES
        if isinstance(cause, RestException):
            # Without a code of MLflow's, the status reads as 500 whatever it was.
            return "error_code" in cause.json and cause.get_http_status_code() in PASSING_STATUSES
        # An answer that is not JSON, as from a proxy, has its status only in the text.
        if status := re.search(r"failed with error code (\d+)", str(cause)):
            return int(status[1]) in PASSING_STATUSES
    return False


def _sqlite_code(error: sqlite3.Error) -> int:
    """The primary code, which is the low byte of an extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
