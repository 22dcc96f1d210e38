"""Which MLflow store a workspace logs to, and the upkeep of its SQLite file.

`prepare` imports this, so heavy imports are lazy.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from afa_mlflow import ARTIFACTS, SCHEME
from pipeline.system.outputs import remove, write_whole
from pipeline.workspace.workspace import Workspace, digest_of

URI_VARIABLE = "MLFLOW_TRACKING_URI"
SQLITE = "sqlite:///"
TRACKED_FILE = ".tracked"
LOGIN_IN_ADDRESS = re.compile(r"(?<=://)[^/\s]*@")
PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def database_file(workspace: Workspace) -> Path | None:
    """The SQLite file, or None for any other kind of store."""
    uri = os.environ.get(URI_VARIABLE) or f"{SQLITE}mlflow.db"
    if not uri.startswith(SQLITE):
        return None
    # DVC runs a queued or temporary experiment in a copy under .dvc/tmp, which it then deletes.
    home = next((up.parent for up in workspace.root.parents if up.name == ".dvc"), workspace.root)
    return home / unquote(uri.removeprefix(SQLITE).partition("?")[0])


def tracking_uri(workspace: Workspace) -> str:
    file = database_file(workspace)
    return sqlite_uri(file) if file else os.environ[URI_VARIABLE]


def forget_other_store(workspace: Workspace) -> None:
    """Make DVC run `track` again if the store is gone, or is not the one that was synced."""
    file, memo = database_file(workspace), workspace.state / "store"
    store = digest_of(str(file or os.environ[URI_VARIABLE]))
    if (file and not file.exists()) or not memo.exists() or memo.read_text() != store:
        remove(workspace.data / TRACKED_FILE)
        write_whole(memo, store)


@contextmanager
def local_store(workspace: Workspace) -> Iterator[None]:
    """Sole use of the SQLite store, which is created if need be. Other stores need neither."""
    file = database_file(workspace)
    if file is None:
        yield
        return
    is_default = not os.environ.get(URI_VARIABLE)
    with FileLock(f"{file}.lock"):
        if not file.exists():
            create(file)
        elif is_default:
            follow_upgrade(file)
        if is_default or is_ours(file):  # flows name the workspace's own store in the variable
            follow_move(file)
        yield
        if is_ours(file):
            make_versions_movable(file)


def sqlite_uri(file: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(file)).render_as_string()


def create(file: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with _draft_of(file) as draft:
        SqlAlchemyStore(sqlite_uri(draft), file.with_name(ARTIFACTS).as_uri()).engine.dispose()
        _note_release(draft)
        draft.replace(file)


def follow_upgrade(file: Path) -> None:
    """A newer MLflow refuses a database until its tables have been migrated."""
    with _open(file) as live:
        if live.execute("PRAGMA user_version").fetchone()[0] >= _mlflow_release():
            return
        from mlflow.db import upgrade

        with _draft_of(file) as draft, _open(draft) as copy:
            live.backup(copy)
            upgrade.main([sqlite_uri(draft)], standalone_mode=False)
            _note_release(draft)
            copy.backup(live)  # one transaction, which is safe while a server has the file open


def follow_move(file: Path) -> None:
    """MLflow stores absolute paths, and offers no way to change them when a workspace moves."""
    new = file.with_name(ARTIFACTS).as_uri()
    with _open(file) as connection, connection:
        first = "SELECT artifact_location FROM experiments ORDER BY experiment_id"
        old = connection.execute(first).fetchone()[0].rpartition("/")[0]
        if old != new and old.endswith(f"/{ARTIFACTS}"):
            for table, column in PATH_COLUMNS.items():
                update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                connection.execute(update, (old.removeprefix("file:"), new.removeprefix("file:")))


def make_versions_movable(file: Path) -> None:
    """Hand registered versions to `afa_mlflow`, which finds them before `follow_move` has run."""
    inside = file.with_name(ARTIFACTS).as_uri() + "/"
    with _open(file) as connection, connection:
        connection.execute(
            "UPDATE model_versions SET storage_location = ? || substr(storage_location, 5) "
            "WHERE instr(storage_location, ?) = 1",
            (SCHEME, inside),
        )


def is_ours(file: Path) -> bool:
    """Whether afa made it, and it is still beside its artifacts."""
    with _open(file) as connection:
        noted = connection.execute("PRAGMA user_version").fetchone()[0] > 0
    return noted and file.with_name(ARTIFACTS).is_dir()


@contextmanager
def _draft_of(file: Path) -> Iterator[Path]:
    """MLflow cannot repair a database that was half made or half migrated."""
    folder = file.with_name(f"{file.name}.partial")
    remove(folder)
    folder.mkdir(parents=True)
    try:
        yield folder / file.name
    finally:
        remove(folder)


def _open(file: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(file, timeout=60))


def _note_release(file: Path) -> None:
    with _open(file) as connection:
        connection.execute(f"PRAGMA user_version = {_mlflow_release()}")


def _mlflow_release() -> int:
    """3.18.2 is 3_018_002."""
    major, minor, patch = map(int, re.findall(r"\d+", metadata.version("mlflow"))[:3])
    return major * 10**6 + minor * 10**3 + patch
