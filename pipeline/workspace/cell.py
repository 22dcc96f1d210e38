"""A cell of the matrix: one data set at one seed."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from afa.core.dataset import Dataset
from afa.core.schema import Schema
from afa.core.step import Step
from afa.graph import load_result
from afa.storage.parts import STRUCTURE_FILE
from pipeline.system.outputs import Outputs
from pipeline.workspace.params import Params

if TYPE_CHECKING:
    from afa.models.training import Run

CROSS_FITTED = "cross_fitted"  # the policy's out-of-fold parts, by which it meets the champion


def history_file(step: Step) -> str:
    """Of its stage's losses, within a cell's folder."""
    return f"{Path(step.file).stem}_history.json" if step.file else f"{step.output}/history.json"


@dataclass
class Cell:
    root: Path  # of the workspace
    params: Params
    name: str
    seed: int
    stage: str = "stage"  # the one that is writing, as stages of one cell may run side by side
    resume: Path | None = None

    def __str__(self) -> str:
        return f"{self.name}/seed-{self.seed}"

    @property
    def folder(self) -> Path:
        return self.root / "data" / str(self)

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.folder / f".partial-{self.stage}", self.folder)

    def output(self, name: str) -> Path:
        """Where to write `folder / name`, which appears when the stage succeeds."""
        return self.outputs.path(name)

    def dataset(self) -> Dataset:
        return Dataset.load(self.folder / "dataset")

    def schema(self) -> Schema:
        return Schema.from_json((self.folder / "dataset/schema.json").read_text("utf-8"))

    def metrics(self) -> dict[str, Any]:
        return json.loads((self.folder / "metrics.json").read_bytes())

    @cached_property
    def run(self) -> "Run":
        from afa.models.training import Run, choose_device  # imports torch

        device = choose_device(self.params.device, self.schema())
        return Run(self.seed, device, self.resume, progress=True)

    def results(self, steps: Iterable[Step], schema: Schema) -> dict[str, Any]:
        """Of those of `steps` that left one, by name."""
        paths = {step.name: (step, self.folder / step.path) for step in steps}
        return {
            name: load_result(step, path, schema)
            for name, (step, path) in paths.items()
            if step.stored_as or (path / STRUCTURE_FILE).exists()
        }
