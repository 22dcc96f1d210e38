"""Running the `dvc` command, telling why it failed, and clearing away what a crash has left.

DVC exits with 255 whatever the cause, and reports a stage's exit code or a full disk only in words.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from threading import Thread

import psutil

from afa.core.errors import InputError
from pipeline.system.failures import NO_ROOM, Exit, free_bytes, naming_full_disk
from pipeline.system.outputs import write_whole
from pipeline.system.processes import child_command, is_alive, supervised
from pipeline.workspace import LAUNCHER, LOCK_FILE, STATE
from pipeline.workspace.workspace import file_digest

Show = Callable[[str], object]

STAGE_FAILED = re.compile(rf"failed to run: .*{re.escape(LAUNCHER)} .*, exited with (-?\d+)")
# SQLite, which DVC keeps its state in, often says "disk I/O error" for a full disk.
DVC_OUT_OF_ROOM = re.compile(rf"ERROR: .*(?:{NO_ROOM.pattern}|disk I/O error)(?:: '(.+?)')?")
SITE_CACHE = "/var/tmp/dvc"  # DVC's default for its databases, on Linux
SLOW_PROGRESS_BARS = {"TQDM_MININTERVAL": "10"}  # in a log, each redrawing becomes a line
CHATTER = re.compile(
    r"> exec |(Generating|Updating) lock file |Use `dvc push`|Data and pipelines are up to date"
    r"|To (track the changes|enable auto staging)|\t(git add|dvc config) "
)
STAGE_LOCKS = ".dvc/tmp/rwlock"
DAMAGE = {
    LOCK_FILE: re.compile(r"'(\./)?dvc\.lock'( is invalid| validation failed|, YAML file)"),
    STAGE_LOCKS: re.compile("RWLock-file .*(corrupted|format error)"),
}
DIGEST = re.compile(r"\b[0-9a-f]{32}(?:\.dir)?")
CHECKED = "afa-checked.json"  # by object, when it had last changed


@dataclass(frozen=True)
class Outcome:
    status: int  # 0 if DVC succeeded
    log: str

    @property
    def stage_code(self) -> Exit | None:
        """That of afa's stage, if one failed. It has then said why."""
        if found := STAGE_FAILED.search(self.log):
            return next((code for code in Exit if code == int(found[1])), Exit.FAILED)
        return None


def reproduce(root: Path) -> int:
    """The whole pipeline, in the terminal. Returns 0, or an `Exit`."""
    outcome = run_dvc(root, "repro")
    require_written(root, outcome)
    return (outcome.stage_code or Exit.FAILED) if outcome.status else 0


def run_dvc(root: Path, *arguments: str, show: Show | None = None) -> Outcome:
    """`show` gets each line that DVC and the stages print; without it, the terminal does."""
    release_dead_locks(root)
    with lock_file_backup(root) as restore_lock_file:
        outcome = _run(root, arguments, show)
        if DVC_OUT_OF_ROOM.search(outcome.log):
            restore_lock_file()
        elif outcome.status and remove_damaged_records(root, outcome.log):
            return run_dvc(root, *arguments, show=show)
    return outcome


def require_written(root: Path, outcome: Outcome) -> None:
    """Raises an OSError if DVC ran out of room."""
    if found := DVC_OUT_OF_ROOM.search(outcome.log):
        places = [root, cache_folder(root), Path(os.getenv("DVC_SITE_CACHE_DIR") or SITE_CACHE)]
        path = root / found[1] if found[1] else min(places, key=free_bytes)
        with naming_full_disk(path):
            raise OSError(found[0])


def _run(root: Path, arguments: tuple[str, ...], show: Show | None) -> Outcome:
    command = [*child_command("dvc"), "--wait-for-lock", *arguments]
    variables = os.environ | {"AFA_PYTHON": sys.executable}
    if show is None:
        columns, lines = shutil.get_terminal_size()  # progress bars cannot ask a pipe
        variables |= {"COLUMNS": str(columns), "LINES": str(lines)}
        variables["TQDM_LEAVE"] = ""  # a finished bar is wiped
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    else:
        variables |= SLOW_PROGRESS_BARS
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
    with supervised(command, cwd=root, env=variables, errors="replace", **streams) as dvc:
        log = _pass_on(dvc) if show is None else _show_lines(dvc, show)
        # DVC logs some failed writes and goes on, to train what it cannot keep. This ends it.
        return Outcome(Exit.DISK if DVC_OUT_OF_ROOM.search(log) else dvc.wait(), log)


def _pass_on(dvc: "subprocess.Popen[str]") -> str:
    """Errors go piece by piece, for the progress bars; up to DVC's first for want of room."""
    assert dvc.stderr
    printing = Thread(target=_print_without_chatter, args=[dvc.stdout], daemon=True)
    printing.start()
    pieces, full = [], None
    while not full and (piece := os.read(dvc.stderr.fileno(), 2**16)):
        pieces.append(text := piece.decode(errors="replace"))
        full = DVC_OUT_OF_ROOM.search(text)
        sys.stderr.buffer.write(text[: full.start()].encode() if full else piece)
        sys.stderr.flush()
    printing.join(0 if full else None)
    return "".join(pieces)


def _print_without_chatter(lines: Iterable[str]) -> None:
    with suppress(ValueError, BrokenPipeError):  # an interrupted run closes either end
        for line in lines:
            if line.strip() and not CHATTER.match(line):
                print(line, end="", flush=True)


def _show_lines(dvc: "subprocess.Popen[str]", show: Show) -> str:
    """Up to DVC's first error for want of room."""
    lines = []
    for line in filter(None, map(str.rstrip, dvc.stdout or ())):
        lines.append(line)
        if DVC_OUT_OF_ROOM.search(line):
            break
        show(line)
    return "\n".join(lines)


def dvc_settings(root: Path) -> dict[str, str]:
    """By dotted name, such as `core.remote`. Paths are absolute."""
    (root / ".dvc").mkdir(exist_ok=True)  # else DVC would answer for a folder above
    command = [sys.executable, "-P", "-m", "dvc", "config", "--list"]
    asked = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if asked.returncode:
        raise InputError(f"{root}: DVC cannot read its settings: {asked.stderr.strip()}")
    # A later line is from a nearer file, and wins.
    return dict(line.split("=", 1) for line in asked.stdout.splitlines() if "=" in line)


def cache_folder(root: Path) -> Path:
    return root / dvc_settings(root).get("cache.dir", ".dvc/cache")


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


def drop_damaged_objects(root: Path) -> None:
    """DVC would restore a damaged file unchecked, but reruns the stage of one that is gone.

    Only what afa's stages can be restored from, as the cache may hold other projects' data.
    """
    cache = cache_folder(root)
    before = json.loads(_text(cache / CHECKED) or "{}")
    records = map(_text, [root / LOCK_FILE, *cache.glob("runs/??/*/*")])
    outputs = {digest for text in records if LAUNCHER in text for digest in DIGEST.findall(text)}
    intact = _keep_intact(cache, outputs, before)
    listings = (_text(_object(cache, digest)) for digest in intact if digest.endswith(".dir"))
    members = {digest for text in listings for digest in DIGEST.findall(text)}
    intact |= _keep_intact(cache, members - outputs, before)
    if intact != before:
        with suppress(PermissionError):
            write_whole(cache / CHECKED, json.dumps(intact))


def _keep_intact(cache: Path, digests: Iterable[str], before: dict[str, int]) -> dict[str, int]:
    intact = {}
    for digest in digests:
        file = _object(cache, digest)
        with suppress(FileNotFoundError, PermissionError):
            changed = file.stat().st_ctime_ns
            if changed == before.get(digest) or file_digest(file) == digest.removesuffix(".dir"):
                intact[digest] = changed
            else:
                print(f"{file} is damaged; what it held will be made again")
                file.unlink()
    return intact


def _object(cache: Path, digest: str) -> Path:
    return cache / "files" / "md5" / digest[:2] / digest[2:]


def _text(file: Path) -> str:
    """Empty for a file that is gone or another user's: workspaces may share the cache."""
    with suppress(FileNotFoundError, PermissionError):
        return file.read_text(encoding="utf-8", errors="replace")
    return ""
