"""Forward selection of fixed lists, by cross-validated log loss or squared error.

It sees one set of cases, so that those held out from it can compare the list with other methods.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from afa.core.dataset import Cases
from afa.core.folds import folds
from afa.core.schema import Schema
from afa.models.tables.gate_search import GateSearch
from afa.models.tables.logistic import Terms, linear_logits
from afa.models.tables.objectives import objective_of
from afa.models.tables.trees import boost, tree_logits

FOLDS = 3
QUICK_TREES: dict[str, Any] = {
    "rounds": 18,
    "learning_rate": 0.4,
    "num_leaves": 10,
    "max_bin": 127,
}
# With prices, a list ends after this many purchases in a row that do not help.
PATIENCE = 2
LEADING = 4  # after these, half as many candidates are refitted, as they differ little
INVERSE_RIDGE = 0.3
PAIRS, SEARCHED_COLUMNS = 3, 2000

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
        self.objective, self.categorical = objective_of(schema), terms.categories > 0
        self.targets = self.objective.targets(cases)
        self.blocks = terms.blocks(cases.values)
        self._everything = np.hstack(self.blocks)
        self.folds = folds(cases, FOLDS)
        self.trials: dict[tuple[frozenset[int], bool], Trial] = {}
        self.pairs = self._hidden_pairs(terms)
        self._logits = lru_cache(4 * candidates + 2 * PAIRS)(self._held_out_logits)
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
            added = tried[gains.argmax()].order[-1:]
            for pair in self.pairs:
                both = (
                    self.trial((*current.order, *pair), True) if np.isin(pair, fits).all() else None
                )
                if both and both.cost <= budget:
                    gain = (current.loss - both.loss) / (1 / weights[list(pair)]).sum()
                    if gain > max(gains.max(), 0):
                        added, gains = pair, np.array([gain])
            path += [self.best_trial(current.order + added[:n]) for n in range(1, len(added) + 1)]

    def best_trial(self, order: Order) -> Trial:
        best = min(
            (self.trial(order, by_trees) for by_trees in (False, True)), key=lambda t: t.loss
        )
        return Trial(order, best.cost, best.loss, best.penalty, best.by_trees)

    def trial(self, order: Order, by_trees: bool) -> Trial:
        key = frozenset(order), by_trees
        if key not in self.trials:
            logits = self._logits(*key)
            self.trials[key] = Trial(
                order,
                self.schema.price_list.total(self.mask(order)),
                float(self.objective.losses(logits, self.targets).mean()),
                float(self.objective.penalties(logits, self.targets).mean()),
                by_trees,
            )
        known = self.trials[key]
        return Trial(order, known.cost, known.loss, known.penalty, by_trees)

    def _hidden_pairs(self, terms: Terms) -> list[Order]:
        """Features that only work together, which one at a time would never be picked."""
        searched = self.cases.values[:, :SEARCHED_COLUMNS]
        scores = terms.scaling.of_columns(np.arange(searched.shape[1])).transform(searched)
        owners, free = self.schema.owners, self.schema.price_list.free
        pairs = (
            tuple(owners[[*pair]].tolist())
            for pair in GateSearch(scores, self.cases.labels).hidden_pairs(PAIRS)
        )
        return [pair for pair in pairs if pair[0] != pair[1] and not free[[*pair]].any()]

    def _held_out_logits(self, features: frozenset[int], by_trees: bool) -> np.ndarray:
        columns, objective = self.columns(tuple(features)), self.objective
        logits = np.tile(objective.prior(self.targets), (len(self.targets), 1))
        if not len(columns):
            return logits
        inputs = self.cases.values[:, columns] if by_trees else self._design(columns)
        for fold in np.unique(self.folds):
            held = self.folds == fold
            rows = inputs[~held], self.targets[~held]
            if by_trees:
                booster = boost(rows, objective.classes, self.categorical[columns], **QUICK_TREES)
                logits[held] = tree_logits(booster, inputs[held])
            else:
                logits[held] = linear_logits(inputs[held], objective.linear(*rows, INVERSE_RIDGE))
        return logits

    def _design(self, columns: np.ndarray) -> np.ndarray:
        return np.hstack(
            [np.empty((len(self.cases), 0), np.float32)] + [self.blocks[c] for c in columns]
        )

    def _shortlist(self, current: Trial, fits: np.ndarray, weights: np.ndarray) -> list[int]:
        """The features worth a refit: the best of each screen in turn."""
        count = self.candidates if len(current.order) < LEADING else (self.candidates + 1) // 2
        if len(fits) <= count:
            return fits.tolist()
        key = frozenset(current.order)
        if key not in self._screens:
            self._screens[key] = self._screen(current)
        ranked = fits[np.argsort(-(self._screens[key] * weights)[:, fits], axis=1, kind="stable")]
        return list(dict.fromkeys(chain(*ranked.T.tolist())))[:count]

    def _screen(self, current: Trial) -> np.ndarray:
        """Cheap guesses at each feature's gain, from the current errors: [screens, features]."""
        targets, owners = self.targets, self.schema.owners
        logits = self._logits(frozenset(current.order), current.by_trees)
        residuals = self.objective.residuals(logits, targets)

        # The linear screen looks at the part of a column that the list does not already explain.
        held = np.column_stack([self._design(self.columns(current.order)), np.ones(len(targets))])
        held, everything = held.astype(np.float32), self._everything
        inverse = np.linalg.pinv(held.T @ held, 1e-5, hermitian=True)
        novel = everything - held @ (inverse @ (held.T @ everything))
        fit = ((novel.T @ residuals.astype(np.float32)) ** 2).sum(axis=1) / (
            (novel**2).sum(axis=0) + 1
        )
        term_owners = np.repeat(owners, [block.shape[1] for block in self.blocks])
        screens = [np.bincount(term_owners, fit)]
        if current.by_trees or len(current.order) < 2:
            # Trees on the errors also find thresholds and interactions.
            booster = boost(
                (self.cases.values, targets),
                self.objective.classes,
                self.categorical,
                rounds=5,
                start=logits,
                learning_rate=0.3,
                num_leaves=8,
                max_bin=31,
                feature_fraction=0.7,
            )
            screens.append(np.bincount(owners, booster.feature_importance("gain")))
        return np.stack(screens)
