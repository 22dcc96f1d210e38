"""Clearing away what a crash leaves that would keep DVC from running."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import psutil

from pipeline.system.disk import naming_full_disk
from pipeline.system.processes import is_alive
from pipeline.workspace.folders import LOCK_FILE, STATE

STAGE_LOCKS = ".dvc/tmp/rwlock"
DAMAGE = {
    LOCK_FILE: re.compile(r"'(\./)?dvc\.lock'( is invalid| validation failed|, YAML file)"),
    STAGE_LOCKS: re.compile("RWLock-file .*(corrupted|format error)"),
}


def release_dead_locks(root: Path) -> None:
    """DVC takes a killed process for a live one until the system has reaped it."""
    path = root / STAGE_LOCKS
    with suppress(FileNotFoundError, ValueError):  # DVC reports a damaged one
        locks = json.loads(path.read_bytes())
        holders = [*locks.get("write", {}).values(), *chain(*locks.get("read", {}).values())]
        if holders and not any(_is_running(holder["pid"]) for holder in holders):
            path.unlink()


def _is_running(pid: int) -> bool:
    try:
        return is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False


def remove_damaged_records(root: Path, log: str) -> bool:
    """DVC rewrites two files in place, and refuses to run if a crash has cut one short.

    `log` says which. Nothing is lost with either: the run cache restores the finished stages.
    """
    damaged = [root / name for name, error in DAMAGE.items() if error.search(log)]
    present = list(filter(Path.exists, damaged))
    for path in present:
        print(f"{path} is damaged; rebuilding it from the cache", flush=True)
        path.unlink()
    return bool(present)


@contextmanager
def lock_file_backup(root: Path) -> Iterator[Callable[[], None]]:
    """A way to put back the present `dvc.lock` that needs no room on the disk."""
    path, backup = root / LOCK_FILE, root / STATE / "last-lock"

    def restore() -> None:
        with suppress(FileNotFoundError):
            backup.replace(path)

    try:
        if path.exists():
            backup.parent.mkdir(exist_ok=True)
            with naming_full_disk(backup):
                backup.write_bytes(path.read_bytes())
        yield restore
    finally:
        backup.unlink(missing_ok=True)
