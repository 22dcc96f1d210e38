"""Clearing away what a crash leaves that would keep DVC from running."""

import json
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import psutil

from afa.core.errors import InputError
from pipeline.system.processes import is_alive
from pipeline.workspace.params import parse_yaml

STAGE_LOCKS = ".dvc/tmp/rwlock"


def release_dead_locks(root: Path) -> None:
    """DVC takes a killed process for a live one until the system has reaped it."""
    path = root / STAGE_LOCKS
    with suppress(FileNotFoundError, ValueError):  # a torn one is `remove_torn_records`'s to find
        locks = json.loads(path.read_bytes())
        holders = [*locks.get("write", {}).values(), *chain(*locks.get("read", {}).values())]
        if holders and not any(_is_running(holder["pid"]) for holder in holders):
            path.unlink()


def _is_running(pid: int) -> bool:
    try:
        return is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False


def remove_torn_records(root: Path) -> bool:
    """DVC rewrites two files in place, and refuses to run if a crash has cut one short.

    Neither holds anything that is lost with it: the run cache restores the finished stages.
    """
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from voluptuous import Invalid

    checks: dict[str, Callable[[bytes], object]] = {
        "dvc.lock": lambda text: COMPILED_LOCKFILE_SCHEMA(parse_yaml(text, "dvc.lock")),
        STAGE_LOCKS: json.loads,
    }
    removed = False
    for name, check in checks.items():
        path = root / name
        try:
            if path.exists():
                check(path.read_bytes())
        except (InputError, Invalid, ValueError):
            print(f"{path} is damaged; rebuilding it from the cache", flush=True)
            path.unlink()
            removed = True
    return removed
