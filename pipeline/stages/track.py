"""Bring MLflow up to date with the artifacts. Running it again adds nothing."""

from pipeline.tracking.runs import (
    baseline_records,
    budgeted_records,
    connected,
    method_records,
    poster_records,
    sync,
)
from pipeline.tracking.store import TRACKED_FILE
from pipeline.tracking.versions import refresh_examples, register
from pipeline.workspace.running import cache_folder
from pipeline.workspace.workspace import Workspace, keep_policy


def run(workspace: Workspace) -> None:
    cells, cache = workspace.cells(), cache_folder(workspace.root)
    for cell in cells:
        keep_policy(cell)  # DVC may have restored it without running `evaluate`
    with connected(workspace) as client:
        for cell in cells:
            for record in (*method_records(cell), *baseline_records(cell)):
                run_id = sync(client, workspace, record)
                if record.chosen:
                    register(client, cell, run_id, cache)
        for record in (*poster_records(workspace), *budgeted_records(workspace)):
            sync(client, workspace, record)
        refresh_examples(client)
    workspace.output(TRACKED_FILE).write_text("MLflow is up to date.\n", encoding="utf-8")
