"""The upkeep of MLflow's SQLite file. `prepare` imports this, so heavy imports are lazy."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import metadata
from pathlib import Path

from afa_mlflow import ARTIFACTS, SCHEME
from pipeline.system.outputs import remove

PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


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
    plugins = metadata.entry_points(group="mlflow.artifact_repository")
    if SCHEME not in plugins.names:
        return  # an editable install that is older than its checkout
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
