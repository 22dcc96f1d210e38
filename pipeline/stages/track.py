"""Bring MLflow up to date with the artifacts. Running it again adds nothing."""

from pipeline.tracking.records import budgeted_records, method_records
from pipeline.tracking.runs import connected, sync
from pipeline.tracking.store import TRACKED_FILE
from pipeline.tracking.versions import register
from pipeline.workspace.receipts import keep_policy
from pipeline.workspace.workspace import Workspace


def run(workspace: Workspace) -> None:
    cells = workspace.cells()
    for cell in cells:
        keep_policy(cell)  # DVC may have restored it without running `evaluate`
    with connected(workspace) as client:
        for cell in cells:
            for record in method_records(cell):
                run_id = sync(client, workspace, record)
                if record.chosen:
                    register(client, cell, run_id)
        for record in budgeted_records(workspace):
            sync(client, workspace, record)
    workspace.output(TRACKED_FILE).write_text("MLflow is up to date.\n", encoding="utf-8")
