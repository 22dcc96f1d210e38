"""Fitting a tree to a data set, regularising it, and saying what it will do on new cases.

Running a saved tree needs nothing of this.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import betaincinv

from afa.budgeted.settings import TAILS, ExactTreeSettings
from afa.budgeted.trees.distributions import Blend
from afa.budgeted.trees.exact_tree import as_method
from afa.budgeted.trees.lattice import Lattice
from afa.budgeted.trees.planning import tempered
from afa.budgeted.trees.table_tree import TableTree, fit_table_tree
from afa.core.dataset import Cases, Dataset
from afa.core.folds import folds
from afa.core.saved_method import SavedMethod
from afa.core.schema import Schema
from afa.core.significance import standard_errors
from afa.core.training_profile import TrainingProfile
from afa.metrics.intervals import Interval, count_groups
from afa.models.cross_fitting import Candidate
from afa.storage.policy_folder import write_policy

FOLDS = 5
ENOUGH_HELD_OUT = 2000  # cases; further folds would cost more than they tell
SHRINKAGES = (0.0, 0.5, 0.9)
SMOOTHINGS = (0.25, 1.0, 3.0, 9.0)
CANDIDATES = tuple(product(SHRINKAGES, SMOOTHINGS))
TEMPERATURES = 2 ** np.linspace(-1, 2, 25)
RESAMPLES = 200


@dataclass(frozen=True)
class Results:
    probabilities: np.ndarray  # [cases, classes]
    prices: np.ndarray  # [cases], in money
    errors: np.ndarray  # [cases]: 1 for a wrong decision
    penalties: np.ndarray  # [cases]

    @staticmethod
    def join(parts: Iterable["Results"]) -> "Results":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Results(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Expectation:
    """For one new case, as `cases` held-out cases suggest."""

    error: Interval
    penalty: Interval
    cases: int


def train_exact_tree(dataset: Dataset, settings: ExactTreeSettings) -> Candidate:
    """On the training and validation rows. The latter are scored by a tree of the former.

    Raises TooLargeError, at once, if the search would exceed `settings.max_states`.
    """
    final = _method(dataset.schema, dataset.development.each_once, settings)
    return _method(dataset.schema, dataset.train.each_once, settings).refitted(final)


def _method(schema: Schema, cases: Cases, settings: ExactTreeSettings) -> Candidate:
    if settings.cross_validated:
        return as_method(regularised_tree(schema, cases, settings)[0])
    return as_method(fit_table_tree(schema, cases, settings))


def fit_with_expectation(
    dataset: Dataset, settings: ExactTreeSettings, greedy: bool
) -> tuple[TableTree, Cases, Expectation]:
    """For a tree by itself. Also returns the cases that it was fitted to; no test row is read."""
    if settings.cross_validated:
        cases = dataset.development
        tree, expected = regularised_tree(dataset.schema, cases, settings, greedy)
        return tree, cases, expected
    tree, held = fit_table_tree(dataset.schema, dataset.train, settings, greedy), dataset.validation
    expected = expectation(results_on(tree, held), held.groups, tree.problem.penalties)
    return tree, dataset.train, expected


def save_tree(tree: TableTree, folder: Path, rows: Cases | None = None) -> None:
    """With the `rows` that it was fitted to, `afa evaluate` can compare a table with them."""
    profile = None if rows is None else TrainingProfile.of(tree.bins.schema, rows.as_recorded)
    method = replace(SavedMethod.of(as_method(tree)), profile=profile)
    write_policy(method, "greedy_tree" if tree.greedy else "exact_tree", folder)


def results_on(tree: TableTree, cases: Cases) -> Results:
    """Through the acquisition loop, so that missing values count as they will in use."""
    trace, penalties = as_method(tree, smaller_budgets=False).run(cases), tree.problem.penalties
    probabilities = trace.probabilities[:, -1].astype(np.float64)
    decisions = (probabilities @ penalties).argmin(axis=1)
    errors = (decisions != cases.labels).astype(np.float64)
    return Results(probabilities, trace.spent[:, -1], errors, penalties[cases.labels, decisions])


def expectation(
    results: Results,
    groups: np.ndarray | None,
    penalties: np.ndarray,
    optimism: Sequence[float] = (0.0, 0.0),  # of the error and of the penalty
) -> Expectation:
    return Expectation(
        from_cases(results.errors, groups, 1.0, optimism[0]),
        from_cases(results.penalties, groups, float(penalties.max()), optimism[1]),
        len(results.errors),
    )


def from_cases(
    losses: np.ndarray, groups: np.ndarray | None, largest: float, optimism: float = 0.0
) -> Interval:
    """The mean of `losses` [cases], each from 0 to `largest`, plus `optimism`.

    The interval is Jeffreys', for the number of independent cases that would vary as much.
    """
    if largest <= 0:
        return Interval(0.0, 0.0, 0.0)
    shares = losses / largest
    variance, cases = standard_errors(shares, groups) ** 2, count_groups(groups, len(shares))
    if variance > 1e-15:
        # Cases that all cost little cannot rule out a rare large loss, so they count once at most.
        cases = min(len(shares), shares.mean() * (1 - shares.mean()) / variance)
    mean = float(np.clip(shares.mean() + optimism / largest, 0, 1))
    low, high = betaincinv(cases * mean + 0.5, cases * (1 - mean) + 0.5, TAILS).tolist()
    return Interval(mean * largest, min(low, mean) * largest, max(high, mean) * largest)


def regularised_tree(
    schema: Schema, cases: Cases, settings: ExactTreeSettings, greedy: bool = False
) -> tuple[TableTree, Expectation]:
    """The empirical tree that cross-validation prefers, fitted to all `cases`."""
    whole = fit_table_tree(schema, cases, settings, greedy)
    fold_of, by_fold, held_out = folds(cases, FOLDS), [], []
    for fold in np.unique(fold_of):
        # The cuts follow the labels, so they too are chosen without the held-out cases.
        fitted = fit_table_tree(schema, cases[fold_of != fold], settings, greedy, check_size=False)
        held = np.flatnonzero(fold_of == fold)
        held_out.append(held[:: max(1, len(held) // ENOUGH_HELD_OUT)])
        by_fold.append([results_on(tree, cases[held_out[-1]]) for tree in _candidates(fitted)])
        if (fold_of <= fold).sum() >= ENOUGH_HELD_OUT:
            break
    scored, penalties = cases[np.concatenate(held_out)], whole.problem.penalties
    results = [Results.join(parts) for parts in zip(*by_fold, strict=True)]
    choice = _Choice(results, scored, whole.count_prices)
    best = choice.best(np.ones(len(scored)))
    assert isinstance(whole.model, Blend)
    shrinkage, smoothing = CANDIDATES[best]
    temperature = _temperature(results[best].probabilities, scored.labels, penalties)
    model = Blend(whole.model.cases, shrinkage)
    tree = replace(whole, model=model, smoothing=smoothing, temperature=temperature)
    return tree, expectation(results[best], scored.groups, penalties, choice.optimism())


def _candidates(fitted: TableTree) -> Iterator[TableTree]:
    """They have the same states, which are listed once."""
    assert isinstance(fitted.model, Blend)
    problem = fitted.problem
    counted = None if fitted.greedy else Lattice(fitted.model, problem.prices, problem.budget)
    for shrinkage in SHRINKAGES:
        model = Blend(fitted.model.cases, shrinkage)
        lattice = counted and counted.shrunk(model)
        for smoothing in SMOOTHINGS:
            yield replace(fitted, model=model, smoothing=smoothing, lattice=lattice)


class _Choice:
    """Of the candidates within a standard error of the least cost, that of least Brier score.

    On a few hundred cases, costs alone differ mostly by chance; probabilities tell more.
    """

    def __init__(self, results: list[Results], cases: Cases, count_prices: bool) -> None:
        truth = np.eye(results[0].probabilities.shape[1])[cases.labels]
        # Each is [candidates, cases].
        self._costs = np.array([r.penalties + count_prices * r.prices for r in results])
        self._brier = np.array([((r.probabilities - truth) ** 2).sum(axis=1) for r in results])
        self._stated = np.array([(r.errors, r.penalties) for r in results])  # [candidates, 2, …]
        units = np.arange(len(cases)) if cases.groups is None else cases.groups
        self._units = np.unique(units, return_inverse=True)[1]

    def best(self, weights: np.ndarray) -> int:
        shares = weights / weights.sum()
        excess = self._costs - self._costs[(self._costs @ shares).argmin()]
        means = excess @ shares
        errors = np.sqrt((excess - means[:, None]) ** 2 @ shares / weights.sum())
        return int(np.where(means <= errors, self._brier @ shares, np.inf).argmin())

    def optimism(self) -> list[float]:
        """By how much the winner's error and penalty look better for its having been chosen.

        Choose on a bootstrap sample, and score on the cases that it left out.
        """
        random, count, scores = np.random.default_rng(0), self._units.max() + 1, []
        # Against the mean candidate, which takes out the luck of the sample.
        excess = self._stated - self._stated.mean(axis=0)
        for _ in range(RESAMPLES):
            weights = random.multinomial(count, np.full(count, 1 / count))[self._units]
            if (left_out := weights == 0).any():
                scores.append(excess[self.best(weights)][:, left_out].mean(axis=1))
        seen = excess[self.best(np.ones(len(self._units)))].mean(axis=1)
        return np.maximum(np.mean(scores or [seen], axis=0) - seen, 0).tolist()


def _temperature(probabilities: np.ndarray, labels: np.ndarray, penalties: np.ndarray) -> float:
    """That of least log loss on the held-out cases."""

    def log_loss(temperature: float) -> float:
        stated = tempered(probabilities, temperature, penalties)[np.arange(len(labels)), labels]
        return -np.log(np.maximum(stated, 1e-6)).mean()

    return float(min(TEMPERATURES, key=log_loss))
