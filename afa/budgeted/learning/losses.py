"""How good a naive Bayes model is, and how good it is expected to be after more purchases.

It is judged as a whole by GINI, or by its best tree within a budget.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from itertools import combinations_with_replacement
from typing import Protocol

import numpy as np
from scipy.special import gammaln, softmax

from afa.budgeted.search import beta_binomial
from afa.budgeted.trees.distributions import Beliefs, NaiveBayes
from afa.budgeted.trees.lattice import Lattice, Level, choose_moves, product_masses
from afa.budgeted.trees.planning import TreeProblem

MAX_EXACT_VECTORS = 4096
SAMPLES = 300

NUMBERS_PER_CHUNK = 2**17


class Loss(Protocol):
    def gains(self, beliefs: Beliefs, draws: np.ndarray) -> np.ndarray:
        """The fall to expect from `draws` [features, classes] purchases of each; -inf for none."""

    def change(self, before: Beliefs, after: Beliefs, feature: int) -> float:
        """The rise in loss between beliefs that differ in one feature."""


class GiniLoss:
    """Σ_x P(x) Σ_y P(y|x)(1 − P(y|x)): exact for few feature vectors, else from shared samples.

    The feature in question is always summed over exactly. The loss is then a sum over its
    outcomes, so a look-ahead needs each outcome's own count and never their combinations.
    """

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def gains(self, beliefs: Beliefs, draws: np.ndarray) -> np.ndarray:
        gains, rest_of = np.where(draws > 0, 0.0, -np.inf), self._rest(beliefs.model)
        for feature in np.flatnonzero(draws.any(axis=1) & (beliefs.model.sizes > 1)).tolist():
            rest, table = rest_of(feature), beliefs.model.likelihoods[feature]
            joint = table[:, :, None] * rest[:, None]  # [classes, outcomes, samples]
            total, squares = joint.sum(axis=0), (joint**2).sum(axis=0)
            for label in np.flatnonzero(draws[feature]):
                counts, count = beliefs.counts[feature][label], draws[feature, label]
                shares = (counts + np.arange(count + 1)[:, None]) / (counts.sum() + count)
                own = shares[:, :, None] * rest[label]  # [count + 1, outcomes, samples]
                totals = own + (total - joint[label])
                purity = (own**2 + (squares - joint[label] ** 2)) / totals
                chances = beta_binomial(counts, counts.sum() - counts, count)
                expected = (chances * (totals - purity).sum(axis=2)).sum()
                gains[feature, label] = _gini(rest, table) - expected
        return gains

    def change(self, before: Beliefs, after: Beliefs, feature: int) -> float:
        rest = self._rest(after.model)(feature)
        old, new = before.model.likelihoods[feature], after.model.likelihoods[feature]
        return _gini(rest, new) - _gini(rest, old)

    def _rest(self, model: NaiveBayes) -> Callable[[int], np.ndarray]:
        """For a feature, the joint weights [classes, samples] of all the other features."""
        exact = math.prod(model.sizes.tolist()) <= MAX_EXACT_VECTORS
        if exact:
            strides = np.cumprod(model.sizes) // model.sizes
            outcomes = np.arange(model.sizes.prod()) // strides[:, None] % model.sizes[:, None]
        else:
            labels = self._random.choice(model.classes, SAMPLES, p=model.prior)
            outcomes = draw_outcomes(model, labels, self._random).T
        logs = np.log(model.table.T)[:, outcomes + model.offsets[:, None]]  # [classes, features, …]
        with np.errstate(divide="ignore"):
            joint = np.log(model.prior)[:, None] + logs.sum(axis=1)

        def rest(feature: int) -> np.ndarray:
            others = joint - logs[:, feature]
            if exact:
                return np.ascontiguousarray(np.exp(others[:, outcomes[feature] == 0]))
            return np.ascontiguousarray(softmax(others, axis=0) / SAMPLES)

        return rest


def _gini(rest: np.ndarray, table: np.ndarray) -> float:
    joint = table[:, :, None] * rest[:, None]
    total = joint.sum(axis=0)
    return float((total - (joint**2).sum(axis=0) / total).sum())


def draw_outcomes(model: NaiveBayes, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One case for each label: [cases, features]."""
    columns = [
        (random.random((len(labels), 1)) > table.cumsum(axis=1)[labels, :-1]).sum(axis=1)
        for table in model.likelihoods
    ]
    return np.column_stack(columns)


class TreeLoss:
    """The expected cost of the optimal tree for the posterior means.

    Of the problem's distribution only the shape matters: every state must be possible in it.
    """

    def __init__(self, problem: TreeProblem, random: np.random.Generator) -> None:
        self.problem, self._random = problem, random
        self._owners = problem.distribution.owners
        self._deepest_with = cache(self._restrict)

    @cached_property
    def _levels(self) -> list[Level]:
        return Lattice(self.problem.distribution, self.problem.prices, self.problem.budget).levels

    def value(self, beliefs: Beliefs) -> float:
        masses = product_masses(self._levels, beliefs.prior, beliefs.model.table)
        costs = [
            self.problem.stopping_cost(mass, level.spent)
            for level, mass in zip(self._levels, masses, strict=True)
        ]
        return float(_least(self._levels, costs))

    def change(self, before: Beliefs, after: Beliefs, feature: int) -> float:
        return self.value(after) - self.value(before)

    def gains(self, beliefs: Beliefs, draws: np.ndarray) -> np.ndarray:
        gains = np.where(draws > 0, 0.0, -np.inf)
        if len(self._levels) == 1:  # the classifier can buy nothing
            return gains
        model, deepest, present = beliefs.model, self._levels[-1], self.value(beliefs)
        masses = product_masses(self._levels, model.prior, model.table)
        moves = deepest.outcomes @ self.problem.stopping_cost(masses[-1], deepest.spent)
        for feature in np.flatnonzero(draws.any(axis=1)).tolist():
            # Most states are at the deepest level, and those without the feature stay as they are.
            level, states, touched = self._deepest_with(feature)
            never = np.full(len(masses[-2]), np.inf)
            steady = choose_moves(deepest, never, np.where(touched, np.inf, moves))[:, None]
            levels, now = [*self._levels[:-1], level], [*masses[:-1], masses[-1][states]]
            step = max(8, NUMBERS_PER_CHUNK // sum(map(len, now)))
            for label in np.flatnonzero(draws[feature]).tolist():
                counts, values = beliefs.counts[feature][label], []
                shares, chances = self._futures(counts, int(draws[feature, label]))
                for rows in np.split(shares, range(step, len(shares), step)):
                    costs = self._stopping(levels, now, model, feature, label, rows)
                    np.minimum(costs[-2], steady, out=costs[-2])
                    values.append(_least(levels, costs))
                gains[feature, label] = present - chances @ np.concatenate(values)
        return gains

    def _futures(self, counts: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray]:
        """The posterior means [futures, outcomes] that `draws` may lead to, and their chances."""
        if math.comb(draws + len(counts) - 1, draws) <= SAMPLES:
            runs = combinations_with_replacement(range(len(counts)), draws)
            seen = np.array([np.bincount(run, minlength=len(counts)) for run in runs])
            # Dirichlet-multinomial; scipy.stats is slow to import.
            chances = softmax((gammaln(counts + seen) - gammaln(seen + 1)).sum(axis=1))
        else:
            seen = self._random.multinomial(draws, self._random.dirichlet(counts, SAMPLES))
            chances = np.full(SAMPLES, 1 / SAMPLES)
        return (counts + seen) / (counts.sum() + draws), chances

    def _stopping(
        self,
        levels: list[Level],
        masses: list[np.ndarray],
        model: NaiveBayes,
        feature: int,
        label: int,
        shares: np.ndarray,
    ) -> list[np.ndarray]:
        """Per level [states, futures]: the cost of stopping if P(feature | label) were `shares`."""
        problem, costs = self.problem, []
        table = model.table[:, [label] * len(shares)]
        table[self._owners == feature] = shares.T
        imagined = product_masses(levels, np.full(len(shares), model.prior[label]), table)
        others = np.arange(model.classes) != label
        for level, mass, own in zip(levels, masses, imagined, strict=True):
            risks = (mass * others) @ problem.penalties  # [states, decisions]
            cost = np.full(own.shape, np.inf)
            for decision, penalty in enumerate(problem.penalties[label]):
                risk = risks[:, [decision]]
                np.minimum(cost, own * penalty + risk if penalty else risk, out=cost)
            if problem.price_weight:
                prices = problem.weighted(level.spent)
                cost += (own + (mass @ others)[:, None]) * prices[:, None]
            costs.append(cost)
        return costs

    def _restrict(self, feature: int) -> tuple[Level, np.ndarray, np.ndarray]:
        """The deepest level cut down to the states with `feature`; those states; their moves."""
        absent = (self._owners != feature).astype(float)[:, None]
        has = product_masses(self._levels, np.ones(1), absent)[-1][:, 0] == 0
        level, states = self._levels[-1], np.flatnonzero(has)
        touched = level.outcomes @ has > 0
        outcomes = level.outcomes[:, states][np.flatnonzero(touched)]
        kept = Level(
            keys=level.keys[states],
            mass=level.mass[states],
            spent=level.spent[states],
            outcomes=outcomes,
            origins=level.origins[touched],
            features=level.features[touched],
        )
        return kept, states, touched


def _least(levels: list[Level], stopping: list[np.ndarray]) -> np.ndarray:
    best = stopping[-1]
    for level, above in zip(levels[:0:-1], stopping[-2::-1], strict=True):
        best = choose_moves(level, above, level.outcomes @ best)
    return best[0]
