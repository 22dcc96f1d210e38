"""Validates the params, and writes down the inputs that DVC cannot follow by itself.

It runs every time, so it imports nothing heavy.
"""

import json
from pathlib import Path
from typing import Any

from afa.choosing.settings import SELECT_KEYS
from afa.core.step import LAST_STAGE, RIVALS_STAGE
from afa.graph import CLASSIFIER
from pipeline.system.failures import TemporaryError
from pipeline.system.outputs import remove
from pipeline.tracking.store import forget_other_store
from pipeline.workspace.fingerprints import installed_fingerprints, stage_fingerprints
from pipeline.workspace.params import update_params
from pipeline.workspace.running import drop_damaged_objects
from pipeline.workspace.scaffolding import update_graph
from pipeline.workspace.workspace import RECEIPTS, Workspace, keep_policy, path_digest, receipt_file


def run(workspace: Workspace) -> None:
    params = update_params(workspace.params_file)
    if update_graph(workspace.root):  # too late for this run: DVC has read the old one
        raise TemporaryError("dvc.yaml has been updated for this release of afa; run again")
    values = params.model_dump(mode="json")  # with the defaults, which DVC does not see
    values[LAST_STAGE] = {key: values["evaluate"][key] for key in SELECT_KEYS}
    inputs = workspace.output(".inputs")
    for stage, code in stage_fingerprints("prepare").items():
        if stage in (RIVALS_STAGE, LAST_STAGE, "evaluate"):
            code |= installed_fingerprints(params.rivals.methods)
        if stage == CLASSIFIER.stage and (weights := params.classifier.backbone.weights):
            code |= {"weights": str(_digest(workspace, weights))}  # None for a name on the hub
        _write(inputs / f"{stage}.json", {"code": code, "settings": values.get(stage)})
    for name, spec in params.datasets.items():
        files = {file: _digest(workspace, file) for file in spec.input_files()}
        settings = values["datasets"][name]
        _write(inputs / "datasets" / f"{name}.json", {"files": files, "settings": settings})

    cells = workspace.cells()
    for cell in cells:
        keep_policy(cell)
    experiments = [f"{experiment}.parquet" for experiment in params.budgeted.experiments]
    _keep_only(workspace.data / "budgeted", experiments)
    (workspace.data / "budgeted" / ".keep").touch()  # DVC warns of an empty folder
    _keep_only(workspace.data / RECEIPTS, [receipt_file(cell).name for cell in cells])
    forget_other_store(workspace)
    drop_damaged_objects(workspace.root)


def _write(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1), encoding="utf-8")


def _digest(workspace: Workspace, file: str) -> str | None:
    """A file that cannot be read fails its own data set, in `ingest`, and not the others."""
    try:
        return path_digest(workspace.root / Path(file).expanduser(), workspace.root)
    except OSError:
        return None


def _keep_only(folder: Path, names: list[str]) -> None:
    """The last stages depend on whole folders. What is removed here stays in DVC's cache."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.iterdir():
        if path.name not in names and path.suffix in (".json", ".parquet"):
            remove(path)
