"""The result of a finished run, for the terminal."""

import json
from statistics import fmean
from typing import Any

from pipeline.cell import Cell
from pipeline.workspace import Workspace


def read_metrics(cell: Cell) -> dict[str, Any]:
    return json.loads((cell.folder / "metrics.json").read_text(encoding="utf-8"))


def summary(workspace: Workspace) -> str:
    lines = []
    for name in workspace.params.datasets:
        cells = [cell for cell in workspace.cells() if cell.name == name]
        results = [read_metrics(cell) for cell in cells]
        seeds = f", mean of {len(cells)} seeds" if len(cells) > 1 else ""
        lines += ["", f"{name}: test {results[0]['metric']}, averaged over budgets{seeds}"]
        scores: dict[str, list[float]] = {}
        for result in results:
            for method, metrics in result["methods"].items():
                scores.setdefault(method, []).append(metrics["mean_score"])
        lines += [f"  {method:<14}{fmean(values):.4f}" for method, values in scores.items()]
        lines += [
            f"  chosen on validation rows: {result['chosen']}, in {cell.folder / 'policy'}"
            for cell, result in zip(cells, results, strict=True)
        ]
    return "\n".join([*lines, "", f"Report: {workspace.data / 'report.html'}"])
