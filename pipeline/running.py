"""Running DVC in a workspace: one run at a time, with the exit code of the stage that failed."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

import psutil
from filelock import FileLock, Timeout

from afa.errors import InputError
from pipeline.failures import Exit
from pipeline.params import parse_yaml
from pipeline.processes import FAILURE_FILE, SUPERVISOR, is_alive, supervised
from pipeline.workspace import Workspace


@contextmanager
def exclusive(workspace: Workspace) -> Iterator[None]:
    """Waits its turn. The system releases the lock however its holder ends."""
    workspace.state.mkdir(exist_ok=True)
    lock = FileLock(workspace.state / "run.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another run in {workspace.root} to finish", flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def reproduce(
    workspace: Workspace, options: Sequence[str] = (), show: Callable[[str], None] | None = None
) -> int:
    """`dvc repro OPTIONS`: 0, or an `Exit`. `show` gets each line in place of the terminal."""
    release_dead_locks(workspace)
    code, stage_codes = _repro(workspace, options, show)
    if code and not stage_codes and remove_torn_records(workspace):
        code, stage_codes = _repro(workspace, options, show)
    if not code:
        return 0
    lasting = [code for code in stage_codes if code != Exit.TEMPORARY]
    return (lasting or stage_codes or [Exit.FAILED])[0]


def _repro(
    workspace: Workspace, options: Sequence[str], show: Callable[[str], None] | None
) -> tuple[int, list[int]]:
    command = [sys.executable, "-P", "-m", "dvc", "--wait-for-lock", "repro", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} if show else {}
    with tempfile.NamedTemporaryFile("r", prefix="afa-failures-") as failures:
        ours = {"AFA_PYTHON": sys.executable, SUPERVISOR: str(os.getpid())}
        environment = os.environ | ours | {FAILURE_FILE: failures.name}
        with supervised(command, cwd=workspace.root, env=environment, **pipes) as dvc:
            if show and dvc.stdout:
                for line in dvc.stdout:
                    show(line.rstrip())
            return dvc.wait(), [int(code) for code in failures.read().split()]


def release_dead_locks(workspace: Workspace) -> None:
    """DVC takes a killed process for a live one until the system has reaped it."""
    path = workspace.root / ".dvc/tmp/rwlock"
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


def remove_torn_records(workspace: Workspace) -> bool:
    """DVC rewrites two files in place, and refuses to run if a crash has cut one short.

    Neither holds anything that is lost with it: the run cache restores the finished stages.
    """
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from voluptuous import Invalid

    checks: dict[str, Callable[[bytes], object]] = {
        "dvc.lock": lambda text: COMPILED_LOCKFILE_SCHEMA(parse_yaml(text, "dvc.lock")),
        ".dvc/tmp/rwlock": json.loads,
    }
    removed = False
    for name, check in checks.items():
        path = workspace.root / name
        try:
            if path.exists():
                check(path.read_bytes())
        except (InputError, Invalid, ValueError):
            print(f"{path} is damaged; rebuilding it from the cache", flush=True)
            path.unlink()
            removed = True
    return removed
