"""How good a naive Bayes model is, and how good it is expected to be after more purchases."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.special import softmax

from afa.budgeted.chances import beta_binomial
from afa.budgeted.trees.distributions import Beliefs, NaiveBayes

MAX_EXACT_VECTORS = 4096
SAMPLES = 300


class Loss(Protocol):
    def expected(self, beliefs: Beliefs, draws: np.ndarray) -> np.ndarray:
        """The loss after `draws` [features, classes] purchases of each alone; inf for none."""

    def gains(self, beliefs: Beliefs, draws: np.ndarray) -> np.ndarray:
        """By how much `expected` is below the present loss."""

    def change(self, before: Beliefs, after: Beliefs, feature: int) -> float:
        """The rise in loss between beliefs that differ in one feature."""


class GiniLoss:
    """Σ_x P(x) Σ_y P(y|x)(1 − P(y|x)): exact for few feature vectors, else from shared samples.

    The feature in question is always summed over exactly. The loss is then a sum over its
    outcomes, so a look-ahead needs each outcome's own count and never their combinations.
    """

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def expected(self, beliefs: Beliefs, draws: np.ndarray) -> np.ndarray:
        return self._now_and_expected(beliefs, draws)[1]

    def gains(self, beliefs: Beliefs, draws: np.ndarray) -> np.ndarray:
        level, scores = self._now_and_expected(beliefs, draws)
        return level - scores

    def _now_and_expected(self, beliefs: Beliefs, draws: np.ndarray) -> tuple[float, np.ndarray]:
        model, scores = beliefs.model, np.full(draws.shape, np.inf)
        rest_of = self._rest(model)
        level = _gini(rest_of(0), model.likelihoods[0])
        for feature in np.flatnonzero(draws.any(axis=1)).tolist():
            rest, table = rest_of(feature), model.likelihoods[feature]
            # Each feature's estimate of the present loss has its own noise: compare changes only.
            offset = level - _gini(rest, table)
            joint = table[:, :, None] * rest[:, None]  # [classes, outcomes, samples]
            total, squares = joint.sum(axis=0), (joint**2).sum(axis=0)
            for label in np.flatnonzero(draws[feature]):
                counts, count = beliefs.counts[feature][label], draws[feature, label]
                if len(counts) == 1:
                    scores[feature, label] = level
                    continue
                shares = (counts + np.arange(count + 1)[:, None]) / (counts.sum() + count)
                own = shares[:, :, None] * rest[label]  # [count + 1, outcomes, samples]
                totals = own + (total - joint[label])
                own *= own
                own += squares - joint[label] ** 2
                terms = totals.sum(axis=2) - (own / totals).sum(axis=2)
                chances = beta_binomial(counts, counts.sum() - counts, count)
                scores[feature, label] = offset + (chances * terms).sum()
        return level, scores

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
