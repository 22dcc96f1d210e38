"""Each policy's distance from the optimal tree, on generated problems with a known distribution.

Policies learn from sampled cases. Their expected price plus penalty is then exact: every possible
case is run and weighted by its probability.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from afa.budgeted import Joint, Tree, greedy_tree, optimal_tree
from afa.core.dataset import Cases, Dataset
from afa.core.layouts import Column
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.metrics.sweeps import outcomes_at
from benchmarks.cells import Cell, print_table, run_parts, verdict

CASES = 6000
PENALTIES = ((0.0, 100.0), (100.0, 0.0))
TARGET = 0.02


def agrees(x: np.ndarray, y: np.ndarray, chance: float) -> np.ndarray:
    return np.where(x == y, chance, 1 - chance)


@dataclass(frozen=True)
class Problem:
    prices: tuple[float, ...]
    budget: float
    weight: Callable[[np.ndarray, np.ndarray], np.ndarray]  # binary x [features, rows], y [rows]


PROBLEMS = {
    # The label is x0 xor x1, seen through noise; x2 is a decoy that helps a little by itself.
    "XOR": Problem(
        (2, 2, 2, 1, 1), 5, lambda x, y: agrees(x[0] ^ x[1], y, 0.95) * agrees(x[2], y, 0.7)
    ),
    # x0 is cheap and useless alone, but says whether dear x1 or dear x2 tells the label.
    "Gate": Problem(
        (1, 12, 12, 3, 1),
        16,
        lambda x, y: agrees(np.where(x[0], x[1], x[2]), y, 0.95) * agrees(x[3], y, 0.6),
    ),
    # Independent signs, none strong enough to overturn a rare class alone.
    "Weak signs": Problem(
        (1, 1, 1.5, 1.5, 4),
        7,
        lambda x, y: (
            np.where(y, 0.18, 0.82) * agrees(x, y, np.c_[[0.75, 0.75, 0.8, 0.8, 0.8]]).prod(0)
        ),
    ),
}


def regrets(problem: Problem, folder: Path, seed: int) -> dict[str, float]:
    table = np.array(list(product((0, 1), repeat=len(problem.prices) + 1)))
    outcomes, labels = table[:, :-1], table[:, -1]
    weights = problem.weight(outcomes.T, labels)
    weights /= weights.sum()
    features = tuple(Feature(f"x{i}", (f"x{i}",), p) for i, p in enumerate(problem.prices))
    columns = tuple(Column(feature.name, "yes_no") for feature in features)
    schema = Schema("y", (0, 1), features, problem.budget, True, PENALTIES, columns)

    drawn = np.random.default_rng(seed).choice(len(table), CASES, p=weights)
    rows = np.concatenate([drawn, np.arange(len(table))])
    cases = Cases(np.arange(len(rows)), outcomes[rows].astype(np.float32), labels[rows])
    cut = CASES * 3 // 4
    cell = Cell(folder, Dataset(schema, cases[:cut], cases[cut:CASES], cases[CASES:]), seed)
    cell = cell.changed({"rivals": {"methods": ["exact_tree", "gdfs", "dime"]}})

    def cost(tree: Tree) -> float:
        return tree.expected_price + tree.expected_penalty

    joint = Joint(outcomes, labels, weights), problem.budget
    terms = {"prices": problem.prices, "penalties": PENALTIES, "count_prices": True}
    costs = {"greedy value of information": cost(greedy_tree(*joint, **terms))}
    for name, method in cell.choice.candidates.items():
        costs[name] = weights @ outcomes_at(method, cell.dataset.test, [problem.budget]).costs[:, 0]
    return {name: value / cost(optimal_tree(*joint, **terms)) - 1 for name, value in costs.items()}


def regret(work: Path, seeds: list[int]) -> None:
    seed = seeds[0]
    found = [regrets(p, work / name / f"seed-{seed}", seed) for name, p in PROBLEMS.items()]
    rows = [[name, *(f"{max(0, one[name]):.1%}" for one in found)] for name in found[0]]
    rows.append([f"refined within {TARGET:.0%}", *(verdict(o["refined"] <= TARGET) for o in found)])
    print_table("Expected price plus penalty above the optimal tree's", ["", *PROBLEMS], rows)


if __name__ == "__main__":
    run_parts(__doc__, [regret])
