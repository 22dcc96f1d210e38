"""Making a workspace, whole or not at all, and keeping it as private as its data."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from afa.core.errors import InputError
from afa.core.privacy import withhold
from pipeline.system.outputs import keep_private, remove, write_whole
from pipeline.workspace import GRAPH_FILE, LAUNCHER, LOCK_FILE, STATE
from pipeline.workspace.params import PARAMS_FILE
from pipeline.workspace.running import cache_folder
from pipeline.workspace.scaffolding import IGNORED, update_scaffolding
from pipeline.workspace.workspace import Workspace

_OWN_FILES = (PARAMS_FILE, GRAPH_FILE, LAUNCHER)
_SHARED_FILES = (".gitignore", ".dvcignore", ".dvc", STATE)  # a folder may have these already


def require_unused(root: Path) -> None:
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file; name a folder for the workspace")
    for name in _OWN_FILES:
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
    new = [
        root / name for name in (*_OWN_FILES, *_SHARED_FILES) if not os.path.lexists(root / name)
    ]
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


def input_paths(workspace: Workspace) -> list[Path]:
    files = [file for spec in workspace.params.datasets.values() for file in spec.input_files()]
    return [workspace.root / Path(file).expanduser() for file in files]


def keep_workspace_private(root: Path, inputs: list[Path]) -> None:
    """As the strictest of `inputs`: what this process will write, and what earlier runs wrote.

    One rule serves all data sets, since the report, the cache and MLflow's store hold them all.
    """
    if not (mask := keep_private(inputs)):
        return
    # DVC makes each object in its cache readable by all, so there the folder keeps others out.
    cache = cache_folder(root)
    cache.mkdir(parents=True, exist_ok=True)
    withhold(cache, mask)
    (root / "data").mkdir(exist_ok=True)  # a plain `dvc repro` restores files with its own umask
    spared = {path.resolve() for path in (*inputs, cache)}
    waiting = [path for name in (*IGNORED, LOCK_FILE) for path in root.glob(name.strip("/"))]
    while waiting:
        path = waiting.pop()
        if path.resolve() not in spared:
            with suppress(FileNotFoundError):  # a stage beside this one has removed it
                withhold(path, mask)
                if path.is_dir():
                    waiting += [inner for inner in path.iterdir() if not inner.is_symlink()]
