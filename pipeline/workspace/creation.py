"""Making a workspace: whole or not at all, and by one `afa init` at a time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from afa.core.errors import InputError
from pipeline.system.outputs import remove, write_whole
from pipeline.workspace.folders import GRAPH_FILE, LAUNCHER
from pipeline.workspace.params import PARAMS_FILE
from pipeline.workspace.scaffolding import update_scaffolding

# All that is written, each folder before what it holds. A folder may have some of it already.
_WRITTEN = (
    ".gitignore",
    ".dvcignore",
    ".dvc",
    ".dvc/.gitignore",
    ".dvc/config",
    ".dvc/config.local",
    ".dvc/plots",
    ".dvc/plots/curves.json",
    GRAPH_FILE,
    LAUNCHER,
    PARAMS_FILE,
)


def require_unused(root: Path) -> None:
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file; name a folder for the workspace")
    for name in (PARAMS_FILE, GRAPH_FILE, LAUNCHER):
        if (root / name).exists():
            raise InputError(
                f"{root} already has a {name}. Choose another folder, or add the data set to "
                "`datasets` in that workspace's params.yaml"
            )


def create_workspace(root: Path, params: str) -> None:
    new_folders = [folder for folder in (root, *root.parents) if not folder.exists()]
    try:
        root.mkdir(parents=True, exist_ok=True)
        with _alone_in(root):
            require_unused(root)  # another `afa init` may have come first
            with _undone_on_failure(root):
                update_scaffolding(root)
                write_whole(root / PARAMS_FILE, params)  # last: it makes this a workspace
    except BaseException as error:
        for folder in new_folders:
            with suppress(OSError):  # only one that is left empty goes
                folder.rmdir()
        if isinstance(error, OSError) and not error.filename:
            error.filename = str(root)
        raise


@contextmanager
def _alone_in(root: Path) -> Iterator[None]:
    """The folder itself is locked, as a lock file needs room on the disk and would be left."""
    descriptor = os.open(root, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _undone_on_failure(root: Path) -> Iterator[None]:
    new = [root / name for name in _WRITTEN if not os.path.lexists(root / name)]
    ignore = root / ".gitignore"
    size = ignore.stat().st_size if ignore.is_file() else None
    try:
        yield
    except BaseException:
        for path in new:
            with suppress(OSError):
                remove(path)
        if size is not None:  # it is appended to
            with suppress(OSError):
                os.truncate(ignore, size)
        raise
