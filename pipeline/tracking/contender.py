"""A policy with what it was fitted on, which a later comparison must keep it from."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.core.parts import Part, save_part
from afa.kinds import KINDS, load_part
from afa.methods.calibration import Calibrated, uncalibrated
from afa.methods.catalog import METHODS
from afa.running.policy_folder import read_policy
from pipeline.tracking.rows import row_keys
from pipeline.workspace.cell import Cell

# Among the artifacts of a version's run:
TRAINING_ROWS = "training_rows.npy"
CROSS_FITTED = "cross_fitted"  # a folder for each policy that needs one, by the policy's hash
VALIDATION_ROWS = "validation_rows.npz"


@dataclass(frozen=True)
class Contender:
    method: Method  # with its `cross_fitted` predictor, if validation rows fitted its weights
    training_keys: np.ndarray
    validation_ids: dict[int, int]  # by key, in row order: what that predictor knows each row by

    @staticmethod
    def of_cell(cell: Cell, dataset: Dataset) -> "Contender":
        method, _ = read_policy(cell.folder / "policy", KINDS)
        training, validation = row_keys(dataset)
        ids = dict(zip(validation.tolist(), dataset.validation.ids.tolist(), strict=True))
        return Contender(replace(method, cross_fitted=_cross_fitted(cell, method)), training, ids)

    def log(self, client: MlflowClient, run_id: str, digest: str) -> None:
        """All but the policy itself, which the model holds."""
        with tempfile.TemporaryDirectory() as scratch:
            np.save(Path(scratch) / TRAINING_ROWS, self.training_keys)
            if isinstance(self.method.cross_fitted, Part):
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
                predictor: Any = load_part(folder, method.schema, Part)
                method = replace(method, cross_fitted=predictor)
                with np.load(folder / VALIDATION_ROWS) as rows:
                    ids = dict(zip(rows["keys"].tolist(), rows["ids"].tolist(), strict=True))
        return Contender(method, training, ids)


def _cross_fitted(cell: Cell, policy: Method) -> Any:
    """A saved policy leaves it out. It is in the checkpoint that the predictor came from."""
    for method in map(uncalibrated, cell.results(METHODS.values(), policy.schema).values()):
        if method.cross_fitted and _same(method.predictor, uncalibrated(policy).predictor):
            if isinstance(policy.predictor, Calibrated):
                return replace(policy.predictor, predictor=method.cross_fitted)
            return method.cross_fitted
    return None


def _same(first: Any, second: Any) -> bool:
    return type(first) is type(second) and _stored(first) == _stored(second)


def _stored(part: Part) -> list[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        save_part(part, Path(folder))
        return [file.read_bytes() for file in sorted(Path(folder).iterdir())]
