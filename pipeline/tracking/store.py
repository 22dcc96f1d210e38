"""Which MLflow store a workspace logs to. `prepare` imports this, so heavy imports are lazy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from pipeline.system.outputs import remove, write_whole
from pipeline.tracking.database import (
    create,
    follow_move,
    follow_upgrade,
    is_ours,
    make_versions_movable,
    sqlite_uri,
)
from pipeline.workspace.digests import digest_of
from pipeline.workspace.workspace import Workspace

URI_VARIABLE = "MLFLOW_TRACKING_URI"
SQLITE = "sqlite:///"
TRACKED_FILE = ".tracked"


def database_file(workspace: Workspace) -> Path | None:
    """The SQLite file, or None for any other kind of store."""
    uri = os.environ.get(URI_VARIABLE) or f"{SQLITE}mlflow.db"
    if not uri.startswith(SQLITE):
        return None
    return workspace.root / unquote(uri.removeprefix(SQLITE).partition("?")[0])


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
    from filelock import FileLock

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
