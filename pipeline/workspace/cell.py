"""A cell of the matrix: one data set at one seed."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.system.outputs import Outputs
from pipeline.workspace.params import Params

if TYPE_CHECKING:
    from afa.core.dataset import Dataset
    from afa.core.method import Method
    from afa.models.training import Run

HISTORY_FILE = "history.json"
RANK_HISTORY_FILE = "rankings_history.json"
STAGE_OF_METHOD = {
    "stage1": "stage1",
    "stage2": "stage2",
    "refined": "refine",
    "fixed_list": "fixed_list",
}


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

    def dataset(self) -> "Dataset":
        from afa.core.dataset import Dataset

        return Dataset.load(self.folder / "dataset")

    def metrics(self) -> dict[str, Any]:
        return json.loads((self.folder / "metrics.json").read_bytes())

    @cached_property
    def run(self) -> "Run":
        from afa.models.training import Run, choose_device

        return Run(self.seed, choose_device(self.params.device), self.resume, progress=True)

    def write_histories(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        trained = "run" in vars(self)  # asking for a run that nobody used would import torch
        path.write_text(json.dumps(self.run.histories if trained else {}), encoding="utf-8")

    def method_folders(self) -> dict[str, Path]:
        """Of the methods that were trained."""
        rivals = self.folder / "rivals"
        folders = {method: self.folder / stage for method, stage in STAGE_OF_METHOD.items()}
        folders |= {path.name: path for path in sorted(rivals.iterdir()) if path.is_dir()}
        if not self.params.refine.enabled:
            del folders["refined"]
        return folders


def trained_methods(cell: Cell) -> dict[str, "Method"]:
    import afa.registry  # noqa: F401
    from afa.core.method import Method
    from afa.core.parts import load_part

    schema = cell.dataset().schema
    return {name: load_part(path, schema, Method) for name, path in cell.method_folders().items()}
