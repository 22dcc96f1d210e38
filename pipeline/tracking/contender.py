"""A policy with what it was fitted on, which a later comparison must keep it from."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import mlflow
import numpy as np
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from afa.core.dataset import Dataset
from afa.core.method import CrossFitted, Method
from afa.core.parts import STRUCTURE_FILE, save_part
from afa.kinds import KINDS, load_part
from afa.running.policy_folder import read_policy
from pipeline.tracking.rows import row_keys
from pipeline.workspace.cell import CROSS_FITTED, Cell

# Among the artifacts of a version's run:
TRAINING_ROWS = "training_rows.npy"
VALIDATION_ROWS = "validation_rows.npz"  # in CROSS_FITTED, under the hash of the policy


@dataclass(frozen=True)
class Contender:
    method: Method  # with its `cross_fitted` parts, if it has learned from validation rows
    training_keys: np.ndarray
    validation_ids: dict[int, int]  # by key, in row order: what those parts know each row by

    @staticmethod
    def of_cell(cell: Cell, dataset: Dataset) -> "Contender":
        method, _ = read_policy(cell.folder / "policy", KINDS)
        training, validation = row_keys(dataset)
        ids = dict(zip(validation.tolist(), dataset.validation.ids.tolist(), strict=True))
        if (cell.folder / CROSS_FITTED / STRUCTURE_FILE).exists():
            method = _with_cross_fitted(method, cell.folder / CROSS_FITTED)
        return Contender(method, training, ids)

    def log(self, client: MlflowClient, run_id: str, digest: str) -> None:
        """All but the policy itself, which the model holds."""
        with tempfile.TemporaryDirectory() as scratch:
            np.save(Path(scratch) / TRAINING_ROWS, self.training_keys)
            if self.method.cross_fitted:
                save_part(self.method.cross_fitted, folder := Path(scratch, CROSS_FITTED, digest))
                keys = np.fromiter(self.validation_ids, np.uint64)
                np.savez(folder / VALIDATION_ROWS, keys=keys, ids=[*self.validation_ids.values()])
            client.log_artifacts(run_id, scratch)

    @staticmethod
    def of_version(client: MlflowClient, version: ModelVersion, digest: str) -> "Contender":
        run_id, ids = str(version.run_id), {}
        with tempfile.TemporaryDirectory() as scratch:
            model = mlflow.artifacts.download_artifacts(version.source, dst_path=scratch)
            method, _ = read_policy(Path(model) / "artifacts" / "policy", KINDS)
            training = np.load(client.download_artifacts(run_id, TRAINING_ROWS, scratch))
            path = f"{CROSS_FITTED}/{digest}"
            if any(file.path == path for file in client.list_artifacts(run_id, CROSS_FITTED)):
                folder = Path(client.download_artifacts(run_id, path, scratch))
                method = _with_cross_fitted(method, folder)
                with np.load(folder / VALIDATION_ROWS) as rows:
                    ids = dict(zip(rows["keys"].tolist(), rows["ids"].tolist(), strict=True))
        return Contender(method, training, ids)


def _with_cross_fitted(method: Method, folder: Path) -> Method:
    return replace(method, cross_fitted=load_part(folder, method.schema, CrossFitted))
