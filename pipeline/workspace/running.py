"""Running `dvc repro`, with the exit code of the stage that failed."""

import os
from pathlib import Path

from pipeline.system.child import child_command
from pipeline.system.failures import Exit
from pipeline.system.processes import supervised
from pipeline.workspace.dvc_repair import release_dead_locks, remove_torn_records
from pipeline.workspace.stage_channel import stage_environment


def reproduce(root: Path) -> int:
    """0, or an `Exit`."""
    release_dead_locks(root)
    code, stage_code = _repro(root)
    if code and not stage_code and remove_torn_records(root):
        code, stage_code = _repro(root)
    return (stage_code or Exit.FAILED) if code else 0


def _repro(root: Path) -> tuple[int, int]:
    command = [*child_command("dvc"), "--wait-for-lock", "repro"]
    with (
        stage_environment() as (variables, stage_code),
        supervised(command, cwd=root, env=os.environ | variables) as dvc,
    ):
        return dvc.wait(), stage_code()
