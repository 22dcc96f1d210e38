"""Forward selection of fixed lists, by cross-validated log loss on training cases.

Validation cases take no part, so they can still compare the fixed list fairly with other methods.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from afa.core.dataset import Cases
from afa.core.folds import folds
from afa.core.losses import log_loss, softmax
from afa.core.method import least_penalty
from afa.core.schema import Schema
from afa.models.tables.logistic import Terms, fit_weights, linear_logits
from afa.models.tables.trees import boost, tree_logits

FOLDS = 3
QUICK_TREES: dict[str, Any] = {
    "rounds": 30,
    "learning_rate": 0.25,
    "num_leaves": 10,
    "max_bin": 127,
}
# With prices, a list ends after this many purchases in a row that do not help.
PATIENCE = 2

Order = tuple[int, ...]


@dataclass(frozen=True)
class Trial:
    order: Order
    cost: int  # in units
    loss: float
    penalty: float
    by_trees: bool


class ListSearch:
    def __init__(self, schema: Schema, cases: Cases, terms: Terms, candidates: int) -> None:
        self.schema, self.cases, self.candidates = schema, cases, candidates
        self.classes, self.categorical = len(schema.classes), terms.categories > 0
        self.blocks = terms.blocks(cases.values)
        self.folds = folds(cases, FOLDS)
        self.trials: dict[tuple[frozenset[int], bool], Trial] = {}
        self._screens: dict[frozenset[int], np.ndarray] = {}

    def mask(self, order: Order) -> np.ndarray:
        return np.isin(np.arange(len(self.schema.features)), order) | self.schema.price_list.free

    def columns(self, order: Order) -> np.ndarray:
        return np.flatnonzero(self.mask(order)[self.schema.owners])

    def grow(self, budget: int, per_price: bool) -> list[Trial]:
        """One greedy path, from the empty list on."""
        prices = self.schema.price_list
        path = [self.best_trial(())]
        while True:
            current = path[-1]
            mask = self.mask(current.order)
            costs = prices.costs(mask)
            fits = np.flatnonzero(~mask & (costs <= budget - current.cost))
            stalled = len(path) > PATIENCE and current.loss > 0.995 * path[-1 - PATIENCE].loss
            if not len(fits) or (stalled and self.schema.priced):
                return path
            weights = 1 / np.maximum(costs, 1) if per_price else np.ones(len(costs))
            tried = [
                self.trial((*current.order, int(feature)), current.by_trees or not current.order)
                for feature in self._shortlist(current, fits, weights)
            ]
            gains = np.array([current.loss - trial.loss for trial in tried])
            if gains.max() > 0:
                gains *= weights[[trial.order[-1] for trial in tried]]
            path.append(self.best_trial((*current.order, tried[gains.argmax()].order[-1])))

    def best_trial(self, order: Order) -> Trial:
        best = min(
            (self.trial(order, by_trees) for by_trees in (False, True)), key=lambda t: t.loss
        )
        return Trial(order, best.cost, best.loss, best.penalty, best.by_trees)

    def trial(self, order: Order, by_trees: bool) -> Trial:
        key = frozenset(order), by_trees
        if key not in self.trials:
            probabilities = softmax(self._held_out_logits(order, by_trees), axis=1)
            labels = self.cases.labels
            penalties = self.schema.penalty_matrix[
                labels, least_penalty(self.schema, probabilities)
            ]
            self.trials[key] = Trial(
                order,
                self.schema.price_list.total(self.mask(order)),
                float(log_loss(probabilities, labels).mean()),
                float(penalties.mean()),
                by_trees,
            )
        known = self.trials[key]
        return Trial(order, known.cost, known.loss, known.penalty, by_trees)

    def _held_out_logits(self, order: Order, by_trees: bool) -> np.ndarray:
        columns, labels = self.columns(order), self.cases.labels
        logits = np.empty((len(labels), self.classes))
        logits[:] = np.log(np.bincount(labels, minlength=self.classes) + 0.5)
        if not len(columns):
            return logits
        inputs = self.cases.values[:, columns] if by_trees else self._design(columns)
        for fold in np.unique(self.folds):
            held = self.folds == fold
            rows = inputs[~held], labels[~held]
            if by_trees:
                booster = boost(rows, self.classes, self.categorical[columns], **QUICK_TREES)
                logits[held] = tree_logits(booster, inputs[held])
            else:
                logits[held] = linear_logits(inputs[held], fit_weights(*rows, self.classes))
        return logits

    def _design(self, columns: np.ndarray) -> np.ndarray:
        return np.hstack([np.empty((len(self.cases), 0))] + [self.blocks[c] for c in columns])

    def _shortlist(self, current: Trial, fits: np.ndarray, weights: np.ndarray) -> list[int]:
        """The features worth a refit: the best of each screen in turn."""
        if len(fits) <= self.candidates:
            return fits.tolist()
        key = frozenset(current.order)
        if key not in self._screens:
            self._screens[key] = self._screen(current)
        ranked = fits[np.argsort(-(self._screens[key] * weights)[:, fits], axis=1, kind="stable")]
        return list(dict.fromkeys(chain(*ranked.T.tolist())))[: self.candidates]

    def _screen(self, current: Trial) -> np.ndarray:
        """Cheap guesses at each feature's gain, from the current errors: [screens, features]."""
        labels, owners = self.cases.labels, self.schema.owners
        logits = self._held_out_logits(current.order, current.by_trees)
        residuals = np.eye(self.classes)[labels] - softmax(logits, axis=1)

        # The linear screen looks at the part of a column that the list does not already explain.
        held = np.column_stack([self._design(self.columns(current.order)), np.ones(len(labels))])
        everything = self._design(np.arange(len(owners)))
        novel = everything - held @ np.linalg.lstsq(held, everything, rcond=None)[0]
        fit = ((novel.T @ residuals) ** 2).sum(axis=1) / ((novel**2).sum(axis=0) + 1)
        term_owners = np.repeat(owners, [block.shape[1] for block in self.blocks])
        screens = [np.bincount(term_owners, fit)]
        if current.by_trees or len(current.order) < 2:
            # Trees on the errors also find thresholds and interactions.
            booster = boost(
                (self.cases.values, labels),
                self.classes,
                self.categorical,
                rounds=8,
                start=logits,
                learning_rate=0.2,
                num_leaves=8,
                max_bin=31,
                feature_fraction=0.7,
            )
            screens.append(np.bincount(owners, booster.feature_importance("gain")))
        return np.stack(screens)
