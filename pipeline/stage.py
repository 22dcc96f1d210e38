"""Runs one stage for DVC: `python -m pipeline.stage STAGE [DATASET SEED | EXPERIMENT]`.

Users' `stage.sh` files hold that command, so every later release must keep it.
"""

import gc
import shutil
import signal
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from pipeline.system.failures import exit_code
from pipeline.system.outputs import Outputs, remove
from pipeline.system.processes import exit_with_supervisors
from pipeline.system.telemetry import switch_off_telemetry
from pipeline.workspace.cell import Cell
from pipeline.workspace.digests import digest_of, path_digest
from pipeline.workspace.graph import node
from pipeline.workspace.receipts import keep_policy, write_receipt
from pipeline.workspace.stage_channel import record_failure
from pipeline.workspace.workspace import Workspace

FULL_DISK_BYTES = 2**20


def run_stage(root: Path, stage: str, *item: str) -> None:
    workspace = Workspace(root, "-".join([stage, *item]))
    module = _import_quickly(f"pipeline.stages.{stage}")
    if len(item) < 2:
        _run_whole(module, workspace.outputs, workspace, *item)
        return
    cell = Cell(workspace.root, workspace.params, item[0], int(item[1]), stage)
    cell.resume = _resume_folder(workspace, cell)
    _run_whole(module, cell.outputs, cell)
    remove(cell.resume.parent)
    if stage == "evaluate":
        write_receipt(cell)
        keep_policy(cell)


def _import_quickly(name: str) -> ModuleType:
    """Imports make millions of objects that live to the end: collecting them is wasted time."""
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _run_whole(module: ModuleType, outputs: Outputs, *arguments: object) -> None:
    outputs.discard()  # what a killed run left
    try:
        module.run(*arguments)
        outputs.publish()
    except Exception as error:
        # torch and safetensors report a full disk in errors of their own.
        if shutil.disk_usage(Path.cwd()).free < FULL_DISK_BYTES:
            raise OSError("the disk is full; make room and run again") from error
        raise
    finally:
        outputs.discard()


def _resume_folder(workspace: Workspace, cell: Cell) -> Path:
    """Named after all that the stage reads, so that it never resumes from other inputs."""
    stage = node(cell, cell.stage)
    digests = [path_digest(workspace.root / dep, workspace.root) for dep in stage.deps]
    settings = cell.params.model_dump(mode="json", include=set(stage.params))
    folder = workspace.state / "resume" / str(cell) / cell.stage / digest_of([digests, settings])
    for stale in set(folder.parent.glob("*")) - {folder}:
        remove(stale)
    return folder


def main() -> int:
    switch_off_telemetry()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a parent may have ignored it
    exit_with_supervisors()
    code = 1
    try:
        code = exit_code(lambda: run_stage(Path.cwd(), *sys.argv[1:]))
    finally:
        if code:
            record_failure(code)
    gc.freeze()  # spares the collections at exit
    return code


if __name__ == "__main__":
    sys.exit(main())
