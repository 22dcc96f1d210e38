"""Which MLflow store a workspace logs to. `prepare` imports this, so heavy imports are lazy."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote

from pipeline.digests import digest_of
from pipeline.outputs import remove, write_whole
from pipeline.workspace import Workspace

URI_VARIABLE = "MLFLOW_TRACKING_URI"
SQLITE = "sqlite:///"
TRACKED_FILE = ".tracked"
ARTIFACTS = "mlartifacts"
PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def database(workspace: Workspace) -> Path | None:
    """The SQLite file, or None for any other kind of store."""
    uri = os.environ.get(URI_VARIABLE) or f"{SQLITE}mlflow.db"
    if not uri.startswith(SQLITE):
        return None
    return workspace.root / unquote(uri.removeprefix(SQLITE).partition("?")[0])


def tracking_uri(workspace: Workspace) -> str:
    file = database(workspace)
    return _sqlite_uri(file) if file else os.environ[URI_VARIABLE]


def forget_other_store(workspace: Workspace) -> None:
    """Make DVC run `track` again if the store is gone, or is not the one that was synced."""
    file, memo = database(workspace), workspace.state / "store"
    store = digest_of(str(file or os.environ[URI_VARIABLE]))
    if (file and not file.exists()) or not memo.exists() or memo.read_text() != store:
        remove(workspace.data / TRACKED_FILE)
        write_whole(memo, store)


@contextmanager
def local_store(workspace: Workspace) -> Iterator[None]:
    """Sole use of the SQLite store, which is created if need be. Other stores need neither."""
    from filelock import FileLock

    file = database(workspace)
    if file is None:
        yield
        return
    with FileLock(f"{file}.lock"):
        if not file.exists():
            _create(file)
        elif not os.environ.get(URI_VARIABLE):
            _follow_move(file)
        yield


def _create(file: Path) -> None:
    """Under another name, since MLflow cannot repair a database that was half made."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    staging = file.with_name(f"{file.name}.partial")
    remove(staging)
    artifacts = file.with_name(ARTIFACTS).as_uri()
    SqlAlchemyStore(_sqlite_uri(staging / file.name), artifacts).engine.dispose()
    (staging / file.name).replace(file)
    remove(staging)


def _follow_move(file: Path) -> None:
    """MLflow stores absolute paths, and offers no way to change them when a workspace moves."""
    new = file.with_name(ARTIFACTS).as_uri()
    with closing(sqlite3.connect(file, timeout=60)) as connection, connection:
        first = "SELECT artifact_location FROM experiments ORDER BY experiment_id"
        old = connection.execute(first).fetchone()[0].rpartition("/")[0]
        if old != new and old.endswith(f"/{ARTIFACTS}"):
            for table, column in PATH_COLUMNS.items():
                update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                connection.execute(update, (old, new))


def _sqlite_uri(file: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(file)).render_as_string()
