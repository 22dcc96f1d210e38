"""The result of a finished run, for the terminal."""

from statistics import fmean
from typing import Any

from afa.graph import METHODS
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
            lines += [f"  {_operating_point(result)}", f"  {verdicts}", *_baselines(result)]
        lines += [f"  {result['caveat']}" for result in results[:1] if "caveat" in result]
    return "\n".join([*lines, "", f"Report: {workspace.data / 'report.html'}"])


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


def _baselines(result: dict[str, Any]) -> list[str]:
    """The saved policy against current practice, and against each existing score."""
    found = (
        [("current practice", result["current_practice"])] if "current_practice" in result else []
    )
    found += [(repr(name), figures) for name, figures in result.get("compared", {}).items()]
    titles = {"mean_spend": "spend", "mean_cost": "price plus penalty"}
    keys, lines = (*titles, result["metric"], "sensitivity", "specificity"), []
    for name, figures in found:
        lines.append(f"  against {name}, on {figures['cases']:,} cases")
        gaps = figures["policy_minus"]
        for key in (key for key in keys if key in gaps):
            form = ",.2f" if key in titles else ".3f"
            low, high = gaps[f"{key}_low"], gaps[f"{key}_high"]
            lines.append(
                f"    {titles.get(key, key):<20}{figures['policy'][key]:{form}} against "
                f"{figures[key]:{form}}: {gaps[key]:+{form}} ({low:+{form}} to {high:+{form}})"
            )
    return lines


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
