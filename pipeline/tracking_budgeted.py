"""The results of the budgeted experiments, as curves and as runs for MLflow."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from pipeline.workspace import Workspace

Curve = list[dict[str, Any]]  # rows, by amount spent
Metrics = dict[str, list[tuple[int, float]]]

_LEARNING = {"seed", "purchases", "depth"}
_SETTINGS_USED = {
    "coins": {"seed", "coins", "flips", "coin_trials"},
    "synthetic": _LEARNING | {"synthetic_trials"},
    "heart": _LEARNING | {"folds", "repeats", "case_budget"},
}


def results_file(workspace: Workspace, experiment: str) -> Path:
    return workspace.data / "budgeted" / f"{experiment}.parquet"


def read_curves(path: Path) -> dict[str, dict[str, Curve]]:
    """By panel, then by policy."""
    panels: dict[str, dict[str, Curve]] = {}
    for row in pq.read_table(path).to_pylist():
        panels.setdefault(row["panel"], {}).setdefault(row["policy"], []).append(row)
    return panels


def budgeted_runs(workspace: Workspace) -> Iterator[tuple[str, dict[str, Any], Metrics, Path]]:
    """One run for each experiment, panel and policy. A metric's step is the amount spent."""
    settings = workspace.params.budgeted
    for experiment in settings.experiments:
        path = results_file(workspace, experiment)
        measure = "regret" if experiment == "coins" else "error"
        used = _SETTINGS_USED.get(experiment, _LEARNING | {"folds", "repeats"})
        for panel, curves in read_curves(path).items():
            for policy, curve in curves.items():
                metrics = {
                    measure: [(row["spent"], row["mean"]) for row in curve],
                    "standard_error": [(row["spent"], row["standard_error"]) for row in curve],
                }
                params = {"experiment": experiment, "panel": panel, "policy": policy}
                name = "/".join(dict.fromkeys(params.values()))
                yield name, params | settings.model_dump(include=used), metrics, path
