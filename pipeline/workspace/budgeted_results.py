"""The results of the budgeted experiments, as curves."""

from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from pipeline.workspace.workspace import Workspace

Curve = list[dict[str, Any]]  # rows, by amount spent


def results_file(workspace: Workspace, experiment: str) -> Path:
    return workspace.data / "budgeted" / f"{experiment}.parquet"


def read_curves(path: Path) -> dict[str, dict[str, Curve]]:
    """By panel, then by policy."""
    panels: dict[str, dict[str, Curve]] = {}
    for row in pq.read_table(path).to_pylist():
        panels.setdefault(row["panel"], {}).setdefault(row["policy"], []).append(row)
    return panels
