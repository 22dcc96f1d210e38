"""Thyroid and heart with Turney's prices: what the chosen policy spends, on test cases."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from afa.core.method import Method
from afa.evaluation.bootstrap import estimate
from afa.evaluation.everything import order_everything
from afa.evaluation.headline import headline
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.results import Standing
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


def at_full_budget(cell: Cell, method: Method) -> Outcomes:
    return measure(method, cell.dataset.test, [cell.dataset.schema.budget])


def thyroid_row(title: str, standing: Standing, most: float | None = None) -> list[str]:
    accuracy, spent = standing.score.mean, standing.spent.mean
    row = [title, f"{accuracy:.2%} for ${spent:.2f}"]
    if most is None:
        return [*row, "", ""]
    return [*row, f"≥ 99.0% for ≤ ${most}", verdict(accuracy >= 0.99 and spent <= most)]


def thyroid(work: Path, _: list[int]) -> None:
    for title, penalties, most in (
        ("at equal quality", None, 25),
        ("at $1,000 an error", 1000 * (1 - np.eye(3)), 26),
    ):
        choice = cell_with(work, "thyroid", 0, penalties).choice
        found = headline(choice)[0]
        rows = [
            thyroid_row(f"`{name}`, saved", standing, most)
            if name == choice.chosen
            else thyroid_row(f"`{name}`", standing)
            for name, standing in found.standings.items()
        ]
        answers = f"stopping: {found.stopping.verdict}; adapting: {found.adapting.verdict}"
        print_table(f"Thyroid {title} ({answers})", HEADER, rows)


def heart(work: Path, seeds: list[int]) -> None:
    names, costs = [], []
    for seed in seeds:
        cell = cell_with(work, "heart", seed, np.array([[0.0, 1000], [2000, 0]]))
        choice = cell.choice
        compared = choice.chosen, "stopped_list", "fixed_list"
        outcomes = [at_full_budget(cell, choice.method(name)) for name in compared]
        outcomes.append(order_everything(cell.dataset.schema, choice.complete, cell.dataset.test))
        names.append(choice.chosen)
        costs.append([outcome.costs[:, 0] for outcome in outcomes])
    policy, stopped, fixed, everything = np.concatenate(costs, axis=1)
    saving, gap = 1 - policy.mean() / everything.mean(), estimate(policy - fixed)
    rows = [
        [f"policy ({', '.join(names)})", f"${policy.mean():.0f}", "", ""],
        ["ordering everything", f"${everything.mean():.0f}", "", ""],
        ["stopped list", f"${stopped.mean():.0f}", "", ""],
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
