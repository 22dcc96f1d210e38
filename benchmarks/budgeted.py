"""The speed and memory of the exact solvers and heuristics, and the shape of optimal flipping.

python -m benchmarks.budgeted

Mushroom is read from AFA_DATA, or downloaded.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from afa.budgeted import (
    Coins,
    Joint,
    NaiveBayes,
    TooLargeError,
    coin_regret,
    learn_naive_bayes,
    optimal_flips,
    optimal_purchases,
    optimal_tree,
)
from afa.budgeted.coins.regret import RULES
from afa.budgeted.experiments import COIN_PRIORS, coin_experiment, synthetic_experiment
from afa.budgeted.learning.losses import draw_outcomes
from afa.budgeted.settings import BudgetedSettings
from afa.budgeted.trees.table_tree import Bins
from afa.reading.spec import DatasetSpec
from afa.steps.ingest import load_dataset

ROWS = 10_000
PURCHASES = 50


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e6)


def binary_model(features: int) -> NaiveBayes:
    random = np.random.default_rng(0)
    return NaiveBayes([0.5, 0.5], [random.dirichlet([2, 2], 2) for _ in range(features)])


def sampled(model: NaiveBayes) -> Joint:
    random = np.random.default_rng(0)
    labels = random.integers(2, size=ROWS)
    return Joint(draw_outcomes(model, labels, random), labels)


def refused(search: Callable[[], object]) -> None:
    try:
        search()
    except TooLargeError:
        return
    raise RuntimeError("the search was not refused")


def slowest_purchase() -> float:
    with tempfile.TemporaryDirectory() as scratch:
        dataset, _ = load_dataset(DatasetSpec(preset="mushroom"), 0, Path(), Path(scratch))
    parts = dataset.train, dataset.validation, dataset.test
    values = np.concatenate([part.values for part in parts])
    bins = Bins.fit(dataset.schema, values, 3)
    cells = bins.outcomes(values)
    steps = learn_naive_bayes(
        np.concatenate([part.labels for part in parts]),
        bins.sizes.tolist(),
        lambda case, feature: None if cells[case, feature] < 0 else int(cells[case, feature]),
        budget=2 * PURCHASES,
    )
    return max(seconds(partial(next, steps)) for _ in range(PURCHASES))


def default_experiments() -> None:
    coin_experiment(BudgetedSettings())
    synthetic_experiment(BudgetedSettings())


def plays_the_winner(prior: tuple[int, int], count: int, budget: int, heads: bool) -> bool:
    """Whether staying after heads, or moving on after tails, is optimal all along that branch."""
    priors, coin = [prior] * count, 0
    for left in range(budget - 1, 0, -1):
        priors[coin] = (priors[coin][0] + heads, priors[coin][1] + (not heads))
        coin = coin if heads else (coin + 1) % count
        if coin not in optimal_flips(Coins(priors, left)).first_coins:
            return False
    return True


def print_branches() -> None:
    games = [(count, budget) for count in (2, 3, 5, 10) for budget in range(2, 11)]
    print(f"\n| Of {len(games)} games | Stays along all heads | Rotates along all tails |")
    print("|---|---|---|")
    for prior in COIN_PRIORS:
        found = [sum(plays_the_winner(prior, *g, heads) for g in games) for heads in (True, False)]
        print(f"| Beta{prior} | {found[0]} | {found[1]} |")


def main() -> None:
    model, coins = binary_model(20), Coins([(1, 1)] * 10, 40)
    too_large = (
        partial(optimal_tree, binary_model(500), 5),
        partial(optimal_flips, Coins([(1, 1)] * 100, 500)),
        partial(optimal_purchases, [0.5, 0.5], [3] * 50, 1000, 3),
    )
    tree = "Optimal tree, 20 binary features, depth 5"
    flips = seconds(partial(optimal_flips, Coins([(1, 1)] * 10, 10)))
    rows = [
        ("Optimal coins, 10 coins, 10 flips", 2, flips, "s"),
        (f"{tree}, naive Bayes", 10, seconds(partial(optimal_tree, model, 5)), "s"),
        (f"{tree}, {ROWS:,} rows", 10, seconds(partial(optimal_tree, sampled(model), 5)), "s"),
        (f"{tree}, peak memory", 1, peak_gigabytes(), "GB"),
        (
            "2,000 trials of all coin heuristics, 10 coins, 40 flips",
            60,
            seconds(lambda: [coin_regret(coins, rule, trials=2000) for rule in RULES]),
            "s",
        ),
        (
            f"Slowest of {PURCHASES} look-ahead purchases on Mushroom",
            100,
            1e3 * slowest_purchase(),
            "ms",
        ),
        (
            "Slowest refusal of a search",
            1,
            max(seconds(partial(refused, s)) for s in too_large),
            "s",
        ),
        ("The experiments of the default run", 30, seconds(default_experiments), "s"),
    ]
    print("| | Target | Measured | Met |\n|---|---|---|---|")
    for name, target, measured, unit in rows:
        met = "yes" if measured <= target else "no"
        print(f"| {name} | ≤ {target} {unit} | {measured:.3g} {unit} | {met} |")
    print_branches()


if __name__ == "__main__":
    main()
