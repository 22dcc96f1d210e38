"""The result of a finished run, for the terminal."""

from statistics import fmean
from typing import Any

from afa.graph import METHODS
from pipeline.workspace.cell import Cell
from pipeline.workspace.workspace import Workspace


def summary(workspace: Workspace) -> str:
    lines = []
    for name in workspace.params.datasets:
        cells = [cell for cell in workspace.cells() if cell.name == name]
        results = [cell.metrics() for cell in cells]
        seeds = f", mean of {len(cells)} seeds" if len(cells) > 1 else ""
        lines += ["", f"{name}, on test cases{seeds}", *_table(results)]
        for cell, result in zip(cells, results, strict=True):
            verdicts = ", ".join(
                f"{k}: {v}".replace("_", " ") for k, v in result["verdict"].items()
            )
            lines.append(f"  saved: {result['chosen']}, in {cell.folder / 'policy'}")
            lines += [f"  {_operating_point(result)}", f"  {verdicts}"]
            if result.keys() & {"current_practice", "compared"}:
                lines += _baselines(cell)
        lines += [f"  {result['caveat']}" for result in results[:1] if "caveat" in result]
    return "\n".join([*lines, "", f"Report: {workspace.data / 'report.html'}"])


def _baselines(cell: Cell) -> list[str]:
    from afa.metrics.results import Evaluation  # slow to import
    from pipeline.report.wording import Wording

    found = Wording(Evaluation.load(cell.folder)).baselines
    return [f"  {line}" for one in found for line in one.lines()]


def _operating_point(result: dict[str, Any]) -> str:
    """What the saved policy does without flags."""
    point = result["operating_point"]
    figures = f"it spends {point['mean_spent']:,.2f}"
    if "score" in point:
        figures += f" for {result['metric']} {point['score']:.4f}"
    if "rmse" in point:
        errors = f"RMSE {point['rmse']:.4g}, MAE {point['mae']:.4g}"
        return f"{figures}; {errors}, and {point['coverage']:.1%} within their 90% interval"
    if "sensitivity" in point:
        caught = f"sensitivity {point['sensitivity']:.1%} for {result['positive']!r}"
        return f"{figures}; {caught}, specificity {point['specificity']:.1%}"
    return figures


def _table(results: list[dict[str, Any]]) -> list[str]:
    titles = {
        "mean_score": f"{results[0]['metric']} over budgets",
        "mean_spent": "spend at the full budget",
        "mean_cost": "price plus penalty",
    }
    by_method: dict[str, list[dict[str, float]]] = {}
    for result in results:
        for method, figures in result["methods"].items():
            by_method.setdefault(method, []).append(figures)
    keys = [key for key in titles if key in next(iter(by_method.values()))[0]]
    lines = [" " * 15 + "".join(f"  {titles[key]}" for key in keys)]
    for method, seeds in by_method.items():
        cells = (
            f"  {fmean(figures[key] for figures in seeds):{len(titles[key])}.{digits}f}"
            for key, digits in zip(keys, (4, 2, 2), strict=False)
        )
        remark = f"  {METHODS[method].caveat}".rstrip() if method in METHODS else ""
        lines.append(f"  {method:<13}{''.join(cells)}{remark}")
    return lines
