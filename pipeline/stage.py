"""Runs one stage for DVC: `python -m pipeline.stage STAGE [DATASET SEED | EXPERIMENT]`.

Users' `stage.sh` files hold that command, so every later release must keep it.
"""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from afa.core.errors import naming_lack_of_memory
from afa.models.reuse import reusing_embeddings
from pipeline.system.failures import exit_code, naming_full_disk
from pipeline.system.outputs import keep_private, remove
from pipeline.system.processes import bypass_proxy, exit_with_supervisors
from pipeline.system.terminal import set_up_streams, switch_off_telemetry
from pipeline.workspace.cell import Cell
from pipeline.workspace.creation import input_paths, keep_workspace_private
from pipeline.workspace.fingerprints import stage_modules
from pipeline.workspace.workspace import (
    Workspace,
    digest_of,
    keep_policy,
    node,
    path_digest,
    write_receipt,
)


def run_stage(root: Path, stage: str, *item: str) -> None:
    workspace = Workspace(root, "-".join([stage, *item]))
    module = import_module(stage_modules()[stage])
    if item:
        keep_private(input_paths(workspace))
    else:  # the first stage and the last ones also see to the files that DVC has written
        keep_workspace_private(workspace.root, input_paths(workspace))
    if len(item) < 2:
        with workspace.outputs.published():
            module.run(workspace, *item)
        return
    cell = Cell(workspace.root, workspace.params, item[0], int(item[1]), stage)
    cell.resume = _resume_folder(workspace, cell)
    with (
        cell.outputs.published(),
        reusing_embeddings(),
        naming_lack_of_memory(f"the stage {stage}"),
    ):
        module.run(cell)
    remove(cell.resume.parent)
    if stage == "evaluate":
        write_receipt(cell)
        with naming_full_disk(workspace.root / "policies"):
            keep_policy(cell)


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
    # Spinning threads make training many times slower beside any other job. Read as torch loads.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # A short stage would spend seconds searching its libraries' objects for garbage.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    switch_off_telemetry()
    bypass_proxy()
    set_up_streams()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a parent may have ignored it
    exit_with_supervisors()
    return exit_code(lambda: run_stage(Path.cwd(), *sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
