"""Running the `dvc` command, and telling why it failed: it exits with 255 whatever the cause."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pipeline.system.child import child_command
from pipeline.system.disk import NO_ROOM, free_bytes, naming_full_disk
from pipeline.system.failures import Exit
from pipeline.system.processes import supervised
from pipeline.workspace.dvc_config import cache_folder
from pipeline.workspace.dvc_repair import (
    lock_file_backup,
    release_dead_locks,
    remove_damaged_records,
)
from pipeline.workspace.folders import LAUNCHER

Show = Callable[[str], object]

STAGE_FAILED = re.compile(rf"failed to run: .*{re.escape(LAUNCHER)} .*, exited with (-?\d+)")
# SQLite, which DVC keeps its state in, often says "disk I/O error" for a full disk.
DVC_OUT_OF_ROOM = re.compile(rf"ERROR: .*(?:{NO_ROOM.pattern}|disk I/O error)(?:: '(.+?)')?")
SITE_CACHE = "/var/tmp/dvc"  # DVC's default for its databases, on Linux
SLOW_PROGRESS_BARS = {"TQDM_MININTERVAL": "10"}  # in a log, each redrawing becomes a line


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
        streams = {"stderr": subprocess.PIPE}
    else:
        variables |= SLOW_PROGRESS_BARS
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
    with supervised(command, cwd=root, env=variables, errors="replace", **streams) as dvc:
        log = _pass_errors_on(dvc) if show is None else _show_lines(dvc, show)
        # DVC logs some failed writes and goes on, to train what it cannot keep. This ends it.
        return Outcome(Exit.DISK if DVC_OUT_OF_ROOM.search(log) else dvc.wait(), log)


def _pass_errors_on(dvc: "subprocess.Popen[str]") -> str:
    """Piece by piece, for the progress bars; up to DVC's first error for want of room."""
    assert dvc.stderr
    pieces, full = [], None
    while not full and (piece := os.read(dvc.stderr.fileno(), 2**16)):
        pieces.append(text := piece.decode(errors="replace"))
        full = DVC_OUT_OF_ROOM.search(text)
        sys.stderr.buffer.write(text[: full.start()].encode() if full else piece)
        sys.stderr.flush()
    return "".join(pieces)


def _show_lines(dvc: "subprocess.Popen[str]", show: Show) -> str:
    """Up to DVC's first error for want of room."""
    lines = []
    for line in filter(None, map(str.rstrip, dvc.stdout or ())):
        lines.append(line)
        if DVC_OUT_OF_ROOM.search(line):
            break
        show(line)
    return "\n".join(lines)
