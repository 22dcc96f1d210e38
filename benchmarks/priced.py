"""Thyroid and heart with Turney's prices: what the chosen policy spends, on test cases."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from afa.core.method import Method
from afa.evaluation.bootstrap import estimate
from afa.evaluation.choice import choose
from afa.evaluation.comparison import Contenders, assemble
from afa.evaluation.everything import order_everything
from afa.evaluation.headline import CONFIDENCE_LEVELS, Frontier
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.scoring import measure
from afa.reading.spec import DatasetSpec
from benchmarks.cells import Cell, print_table, run_parts, verdict

HEADER = ["", "measured", "target", ""]


def cell_with(work: Path, preset: str, seed: int, penalties: np.ndarray | None) -> Cell:
    name = preset if penalties is None else f"{preset}-penalties"
    cell = Cell(work / name / f"seed-{seed}", DatasetSpec(preset=preset), seed)
    if penalties is None:
        return cell
    schema = replace(cell.dataset.schema, penalties=tuple(map(tuple, penalties.tolist())))
    return Cell(cell.folder, replace(cell.dataset, schema=schema), seed)


def contest(cell: Cell) -> tuple[Contenders, str, Method]:
    inputs = cell.dataset, cell.classifier(), cell.rankings("tree_shap"), cell.default_methods()
    contenders = assemble(*inputs, cell.seed)
    return contenders, *choose(cell.dataset, contenders.methods, cell.settings.evaluate)


def at_full_budget(cell: Cell, method: Method) -> Outcomes:
    return measure(method, cell.dataset.test, [cell.dataset.schema.budget])


def thyroid_row(title: str, outcomes: Outcomes, most: float | None) -> list[str]:
    accuracy, spent = outcomes.correct.mean(), outcomes.spent.mean()
    row = [title, f"{accuracy:.2%} for ${spent:.2f}"]
    if most is None:
        return [*row, "", ""]
    return [*row, f"≥ 99.0% for ≤ ${most}", verdict(accuracy >= 0.99 and spent <= most)]


def thyroid(work: Path, _: list[int]) -> None:
    cell = cell_with(work, "thyroid", 0, None)
    data, (contenders, name, chosen) = cell.dataset, contest(cell)
    everything = order_everything(data.schema, contenders.all_features, data.validation)
    quality = everything.scores()[0] - cell.settings.evaluate.tolerance
    rows = [
        thyroid_row(
            "ordering everything",
            order_everything(data.schema, contenders.all_features, data.test),
            None,
        )
    ]
    for title, method, levels, most in (
        ("fixed list at equal quality", contenders.methods["fixed_list"], [None], None),
        (f"policy (`{name}`) at equal quality", chosen, CONFIDENCE_LEVELS, 25),
    ):
        point = Frontier.of(method, data.validation, levels).cheapest(quality)
        outcomes = measure(method, data.test, [point.budget], [point.confidence])
        rows.append(thyroid_row(title, outcomes, most))

    cell = cell_with(work, "thyroid", 0, 1000 * (1 - np.eye(3)))
    _, name, chosen = contest(cell)
    rows.append(
        thyroid_row(f"policy (`{name}`), $1,000 an error", at_full_budget(cell, chosen), 26)
    )
    print_table("Thyroid", HEADER, rows)


def heart(work: Path, seeds: list[int]) -> None:
    names, costs = [], []
    for seed in seeds:
        cell = cell_with(work, "heart", seed, np.array([[0.0, 1000], [2000, 0]]))
        contenders, name, chosen = contest(cell)
        outcomes = [at_full_budget(cell, m) for m in (chosen, contenders.methods["fixed_list"])]
        data = cell.dataset
        outcomes.append(order_everything(data.schema, contenders.all_features, data.test))
        names.append(name)
        costs.append([outcome.costs[:, 0] for outcome in outcomes])
    policy, fixed, everything = np.concatenate(costs, axis=1)
    saving, gap = 1 - policy.mean() / everything.mean(), estimate(policy - fixed)
    rows = [
        [f"policy ({', '.join(names)})", f"${policy.mean():.0f}", "", ""],
        ["ordering everything", f"${everything.mean():.0f}", "", ""],
        ["fixed list", f"${fixed.mean():.0f}", "", ""],
        ["saving on ordering everything", f"{saving:.0%}", "≥ 20%", verdict(saving >= 0.2)],
        [
            "policy − fixed list",
            f"{gap.mean:+.0f} [{gap.low:+.0f}, {gap.high:+.0f}]",
            "not above 0",
            verdict(gap.low <= 0),
        ],
    ]
    print_table("Heart: mean price plus penalty", HEADER, rows)


if __name__ == "__main__":
    run_parts(__doc__, [thyroid, heart])
