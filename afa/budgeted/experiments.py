"""The experiments. Each gives one row per panel, policy and amount spent."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from tqdm import tqdm

from afa.budgeted.coins.game import MAX_COIN_STATES, Coins
from afa.budgeted.coins.regret import POLICIES, coin_regret
from afa.budgeted.learning.learner import learn_naive_bayes
from afa.budgeted.learning.losses import draw_outcomes
from afa.budgeted.learning.strategies import HEURISTICS
from afa.budgeted.search import first_best
from afa.budgeted.settings import BudgetedSettings
from afa.budgeted.trees.distributions import MISSING, NaiveBayes
from afa.budgeted.trees.planning import Tree, optimal_tree
from afa.budgeted.trees.table_tree import Bins
from afa.core.dataset import Cases, Dataset

COIN_PRIORS = ((1, 1), (10, 1), (1, 10))
SYNTHETIC_FEATURES = 10
CURVE_POINTS = 10
BINS = 3


@dataclass(frozen=True)
class Point:
    panel: str
    policy: str
    spent: int
    mean: float  # regret for coins, else error
    standard_error: float
    trials: int  # 0 for an exact value


@dataclass(frozen=True)
class _Trial:
    panel: str
    outcomes: np.ndarray  # [cases, features]: for sale
    labels: np.ndarray
    sizes: np.ndarray
    error: Callable[[NaiveBayes], float]


def coin_experiment(settings: BudgetedSettings) -> list[Point]:
    """Regret against flips. Every budget is a game of its own, since policies plan for it."""
    budgets = sorted({0, *(round(settings.flips * share) for share in (1 / 8, 1 / 4, 1 / 2, 1))})
    points = []
    for prior in tqdm(COIN_PRIORS, desc="coins", mininterval=2, leave=False):
        for budget in budgets:
            coins = Coins([prior] * settings.coins, budget)
            for policy in POLICIES:
                if policy == "optimal" and coins.search_size > MAX_COIN_STATES:
                    continue
                found = coin_regret(coins, policy, trials=settings.coin_trials, seed=settings.seed)
                trials = 0 if found.exact else settings.coin_trials
                points.append(
                    Point(f"Beta{prior}", policy, budget, found.mean, found.standard_error, trials)
                )
    return points


def synthetic_experiment(settings: BudgetedSettings) -> list[Point]:
    """Error against money on generated naive Bayes models, whose true error is known."""
    return _curves(_synthetic_trials(settings), settings, None)


def table_experiment(
    name: str, dataset: Dataset, settings: BudgetedSettings, case_budget: int | None = None
) -> list[Point]:
    """Cross-validated error against money. With `case_budget`, that of the best bounded tree."""
    return _curves(_folds(name, dataset, settings, case_budget), settings, case_budget)


def _curves(
    trials: Iterable[_Trial], settings: BudgetedSettings, case_budget: int | None
) -> list[Point]:
    marks = np.unique(np.linspace(0, settings.purchases, CURVE_POINTS + 1).round()).astype(int)
    errors = defaultdict(list)
    for number, trial in enumerate(tqdm(trials, desc="learning", mininterval=2, leave=False)):
        prior = np.bincount(trial.labels) / len(trial.labels)
        start = NaiveBayes(prior, [np.full((len(prior), size), 1 / size) for size in trial.sizes])
        for strategy in HEURISTICS:
            purchases = learn_naive_bayes(
                trial.labels,
                trial.sizes.tolist(),
                partial(_cell, trial.outcomes),
                settings.purchases,
                case_budget=case_budget,
                strategy=strategy,
                depth=settings.depth,
                seed=settings.seed * 1_000_003 + number,
            )
            models = [start, *(learned.model for learned in purchases)]
            for mark in marks.tolist():
                model = models[min(mark, len(models) - 1)]
                errors[trial.panel, strategy, mark].append(trial.error(model))
    return [
        Point(*key, float(np.mean(each)), float(np.std(each, ddof=1) / len(each) ** 0.5), len(each))
        for key, each in errors.items()
    ]


def _cell(outcomes: np.ndarray, case: int, feature: int) -> int | None:
    return None if outcomes[case, feature] == MISSING else int(outcomes[case, feature])


def _synthetic_trials(settings: BudgetedSettings) -> Iterator[_Trial]:
    random = np.random.default_rng(settings.seed)
    sizes, labels = np.full(SYNTHETIC_FEATURES, 2), np.repeat([0, 1], settings.purchases)
    vectors = np.indices(sizes.tolist()).reshape(len(sizes), -1).T
    for _ in range(settings.synthetic_trials):
        for panel in ("every feature relevant", "one feature relevant"):
            ones = random.random((len(sizes), 2))  # P(feature = 1 | class)
            if panel == "one feature relevant":
                ones[:, 1] = ones[:, 0]
                ones[random.integers(len(sizes))] = 0.1, 0.9
            truth = NaiveBayes([0.5, 0.5], [np.column_stack([1 - one, one]) for one in ones])
            joint = truth.prior * truth.table[vectors + truth.offsets].prod(axis=1)
            error = partial(_true_error, vectors, joint)
            yield _Trial(panel, draw_outcomes(truth, labels, random), labels, sizes, error)


def _true_error(vectors: np.ndarray, joint: np.ndarray, model: NaiveBayes) -> float:
    decisions = first_best(model.probabilities(vectors))
    return float(1 - joint[np.arange(len(joint)), decisions].sum())


def _folds(
    name: str, dataset: Dataset, settings: BudgetedSettings, case_budget: int | None
) -> Iterator[_Trial]:
    cases = Cases.join([dataset.train, dataset.validation, dataset.test])
    values, labels = cases.values, cases.labels
    random = np.random.default_rng(settings.seed)
    for _ in range(settings.repeats):
        folds = np.empty(len(labels), dtype=int)  # dealt out class by class
        folds[np.lexsort((random.random(len(labels)), labels))] = np.arange(len(labels))
        for fold in range(settings.folds):
            test = folds % settings.folds == fold
            bins = Bins.fit(dataset.schema, values[~test], BINS)
            outcomes = bins.outcomes(values)
            error = partial(_test_error, outcomes[test], labels[test], case_budget)
            yield _Trial(name, outcomes[~test], labels[~test], bins.sizes, error)


def _test_error(
    outcomes: np.ndarray, labels: np.ndarray, case_budget: int | None, model: NaiveBayes
) -> float:
    if case_budget is None:
        return float(np.mean(first_best(model.probabilities(outcomes)) != labels))
    tree = optimal_tree(model, case_budget)
    return float(np.mean([_decide(tree, case) for case in outcomes.tolist()] != labels))


def _decide(tree: Tree, outcomes: list[int]) -> int:
    while tree.feature is not None and outcomes[tree.feature] in tree.branches:
        tree = tree.branches[outcomes[tree.feature]]
    return tree.decision
