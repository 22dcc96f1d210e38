"""A workspace: a folder with `params.yaml`, `dvc.yaml` and, under `data/`, every artifact."""

from functools import cached_property
from pathlib import Path

from afa.core.errors import InputError
from pipeline.system.outputs import Outputs
from pipeline.workspace.cell import Cell
from pipeline.workspace.folders import STATE
from pipeline.workspace.params import PARAMS_FILE, Params, load_params


class Workspace:
    def __init__(self, root: Path, stage: str = "stage") -> None:
        self.root = root.resolve()
        self.data = self.root / "data"
        self.state = self.root / STATE
        self.params_file = self.root / PARAMS_FILE
        self.outputs = Outputs(self.data / f".partial-{stage}", self.data)
        if not self.params_file.is_file():
            raise InputError(f"{self.root} has no {PARAMS_FILE}; make a workspace with `afa init`")

    @cached_property
    def params(self) -> Params:
        return load_params(self.params_file)

    def cells(self) -> list[Cell]:
        """From the params, never from the disk, where a shrunken matrix leaves old outputs."""
        params = self.params
        return [
            Cell(self.root, params, name, seed) for name in params.datasets for seed in params.seeds
        ]

    def output(self, name: str) -> Path:
        """Where to write `data / name`, which appears when the stage succeeds."""
        return self.outputs.path(name)
