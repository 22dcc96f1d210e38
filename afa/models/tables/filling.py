"""Filling in the results that nobody ordered: multiple imputation by chained equations.

Models of each feature, given the others and the label, are fitted to training cases. A gap gets its
model's prediction plus the residual of a donor: a case of the same class with a like prediction,
whose result was recorded. Donors come from the cases that are being filled. So what the models got
wrong, and a policy has learned from them, is not repeated in the cases that judge that policy.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial import KDTree
from scipy.special import ndtri

from afa.core.dataset import Cases, Dataset
from afa.core.schema import Schema
from afa.models.tables.trees import boost

LINEAR_SWEEPS, TREE_SWEEPS = 6, 2
MOST_FITTED = 20_000  # cases
MOST_INPUTS = 30  # of a model, beside the label
MOST_CATEGORIES = 12  # the commonest of a column are modelled; others come with their donor
MOST_SIGNS = 2
NEAREST, FEWEST_DONORS = 4, 3
FEWEST_FOR_TREES = 150
NUMBER_STRATA = 4  # a label that is a number is matched by its quarter
RIDGES = np.logspace(-1, 4, 11)
CASES_IN_ALL_DRAWS, FEWEST_DRAWS, MOST_DRAWS = 8000, 5, 10
TRAINING_CASES_IN_ALL_DRAWS, MOST_TRAINING_DRAWS = 8000, 4


def with_gaps_filled(dataset: Dataset, seed: int) -> Dataset:
    """Only training cases fit the models, and each split has its own donors."""
    schema, splits = dataset.schema, (dataset.train, dataset.validation, dataset.test)
    if not schema.not_ordered or not any(gaps_of(schema, cases).any() for cases in splits):
        return dataset
    filler = Filler(schema, dataset.train, seed)
    copies = int(np.clip(TRAINING_CASES_IN_ALL_DRAWS // len(dataset.train), 1, MOST_TRAINING_DRAWS))
    # Without a gap in them, further draws of the training cases would only repeat them.
    copies = copies if gaps_of(schema, dataset.train).mean() > 0.05 else 1
    return replace(
        dataset,
        train=filler.fill(dataset.train, copies),
        validation=filler.fill(dataset.validation),
        test=filler.fill(dataset.test),
    )


def filled(schema: Schema, cases: Cases) -> Cases:
    """Labelled cases that nothing will learn from, by models of their own."""
    return Filler(schema, cases, seed=0).fill(cases) if gaps_of(schema, cases).any() else cases


def gaps_of(schema: Schema, cases: Cases) -> np.ndarray:
    """[cases, width]: the values that nobody ordered."""
    not_ordered = np.isin([feature.name for feature in schema.features], schema.not_ordered)
    return np.isnan(cases.values) & not_ordered[schema.owners]


class _Scale:
    """A column as models see it: its normal score, or an indicator for each category."""

    def __init__(self, values: np.ndarray, categorical: bool) -> None:
        self.levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        self.scores = ndtri((counts.cumsum() - counts / 2) / max(counts.sum(), 1))
        self.categorical = categorical and len(counts) > 2
        if self.categorical:
            self.levels = self.levels[np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]]
        self.size = len(self.levels) if self.categorical else 1

    def encode(self, values: np.ndarray) -> np.ndarray:
        """[cases] → [cases, size], with 0 for an empty cell."""
        if self.categorical:
            return 2.0 * (values[:, None] == self.levels)
        if not len(self.levels):
            return np.zeros((len(values), 1))
        return np.nan_to_num(np.interp(values, self.levels, self.scores))[:, None]

    def moved(self, donated: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The recorded value that is nearest to `donated` [cases] plus `shift` [cases, size]."""
        if not len(self.levels):
            return donated
        scores = self.encode(donated) + shift
        if self.categorical:
            found = self.levels[scores.argmax(axis=1)]
            return np.where(np.isin(donated, self.levels), found, donated)
        borders = (self.scores[1:] + self.scores[:-1]) / 2
        return self.levels[borders.searchsorted(scores[:, 0])]


class _Block(NamedTuple):
    """Columns that are filled together, from one donor."""

    columns: tuple[int, ...]
    panel: tuple[int, ...]  # of a single column: it is filled where another of these was recorded


class _Donors(NamedTuple):
    values: np.ndarray  # [donors, columns]
    predicted: np.ndarray  # [donors, outputs]
    strata: np.ndarray  # [donors]
    weights: np.ndarray  # [donors]


@dataclass
class _Model:
    inputs: np.ndarray  # positions in the encoded cases
    coefficients: np.ndarray  # [inputs, outputs]
    axes: np.ndarray  # [outputs, up to 3]: those along which predictions differ most
    trees: dict[int, Any]  # by output, where they improve on the linear model
    donors: _Donors | None = None  # of the fitted cases, for a class that has none of its own

    def predict(self, encoded: np.ndarray, with_trees: bool) -> np.ndarray:
        inputs = encoded[:, self.inputs]
        predicted = inputs @ self.coefficients
        for output, trees in self.trees.items() if with_trees else ():
            both = np.column_stack([inputs, predicted[:, output]])
            predicted[:, output] += trees.predict(both, num_threads=1)
        return predicted


class Filler:
    def __init__(self, schema: Schema, cases: Cases, seed: int) -> None:
        self._schema, self._random = schema, np.random.default_rng(seed)
        cases = cases.sample(MOST_FITTED, seed)
        self._scales = [
            _Scale(values, column.kind == "categorical")
            for column, values in zip(schema.columns, cases.values.T, strict=True)
        ]
        ends = np.cumsum([scale.size for scale in self._scales])
        self._places = np.split(np.arange(ends[-1]), ends[:-1])  # of each column, when encoded
        self._number = None if cases.numbers is None else _Scale(cases.numbers, categorical=False)
        self._stay_empty = np.isnan(cases.values) & ~gaps_of(schema, cases)
        self._stay_empty = np.flatnonzero(self._stay_empty.any(axis=0))
        self._models: dict[_Block, _Model] = {}
        self._fitted = cases
        self._complete = self._draw(cases, fitting=True)

    def fill(self, cases: Cases, draws: int | None = None) -> Cases:
        usual = np.clip(CASES_IN_ALL_DRAWS // max(len(cases), 1), FEWEST_DRAWS, MOST_DRAWS)
        gaps = gaps_of(self._schema, cases)
        values = np.stack([self._draw(cases) for _ in range(draws or usual)], axis=1)
        gaps &= ~np.isnan(values[:, 0])
        redrawn = values[:, 1:] if values.shape[1] > 1 else None
        return replace(cases, values=values[:, 0].copy(), filled=gaps, redrawn=redrawn)

    def _draw(self, cases: Cases, fitting: bool = False) -> np.ndarray:
        """[cases, width]. Donors are weighted by a Bayesian bootstrap, so that draws differ by as
        much as the recorded results leave in doubt.
        """
        gaps, values = gaps_of(self._schema, cases), cases.values.copy()
        if not gaps.any():
            return values
        groups = np.arange(len(cases)) if cases.groups is None else cases.groups
        weights = self._random.exponential(size=groups.max() + 1)[groups]
        strata, encoded, blocks = self._strata(cases), self._encode(cases), self._blocks(gaps)
        for sweep in range(LINEAR_SWEEPS + TREE_SWEEPS):
            with_trees = sweep >= LINEAR_SWEEPS
            for block, rows in blocks.items():
                columns = list(block.columns)
                recorded = ~gaps[:, columns].all(axis=1) & ~np.isnan(values[:, columns]).any(axis=1)
                if fitting and sweep <= LINEAR_SWEEPS and recorded.any():
                    self._models[block] = self._fit(block, encoded[recorded], with_trees)
                if (model := self._model(block, fitting)) is None:
                    continue
                predicted = model.predict(encoded, with_trees)
                donors = _Donors(values[:, columns], predicted, strata, weights)
                donors = _Donors(*(array[recorded] for array in donors))
                model.donors = donors if fitting else model.donors
                donated, shifts = self._donate(model, donors, predicted[rows], strata[rows])
                sizes = np.cumsum([self._scales[column].size for column in columns])
                for column, own, shift in zip(
                    columns, donated.T, np.split(shifts, sizes[:-1], axis=1), strict=True
                ):
                    scale = self._scales[column]
                    values[rows, column] = scale.moved(own, shift)
                    encoded[rows[:, None], self._places[column]] = scale.encode(
                        values[rows, column]
                    )
        return values

    def _blocks(self, gaps: np.ndarray) -> dict[_Block, np.ndarray]:
        """With the rows that each fills; those with few gaps first."""
        found = {}
        for feature in range(len(self._schema.features)):
            panel = tuple(self._schema.slots_of(feature).tolist())
            whole = gaps[:, panel].all(axis=1)
            for column in panel:
                found[_Block((column,), panel)] = np.flatnonzero(gaps[:, column] & ~whole)
            found[_Block(panel, ())] = np.flatnonzero(whole)
        ordered = sorted(found, key=lambda block: (not block.panel, len(found[block])))
        return {block: found[block] for block in ordered if len(found[block])}

    def _model(self, block: _Block, fitting: bool) -> _Model | None:
        """None where no fitted case has the result. It then stays empty, and so unavailable."""
        if block not in self._models and not fitting:  # the fitted cases have no such gap
            cases, columns = self._fitted, list(block.columns)
            recorded = ~np.isnan(cases.values[:, columns]).any(axis=1)
            if recorded.any():
                encoded = self._encode(cases, self._complete)[recorded]
                model = self._models[block] = self._fit(block, encoded, with_trees=True)
                model.donors = _Donors(
                    cases.values[recorded][:, columns],
                    model.predict(encoded, with_trees=True),
                    self._strata(cases)[recorded],
                    np.ones(len(encoded)),
                )
        return self._models.get(block)

    def _strata(self, cases: Cases) -> np.ndarray:  # [cases]
        if self._number is None:
            return cases.labels
        return cases.labels * NUMBER_STRATA // len(self._schema.classes)

    def _encode(self, cases: Cases, values: np.ndarray | None = None) -> np.ndarray:
        """[cases, …]: the columns, which of them are unavailable, and last the label."""
        values = cases.values if values is None else values
        parts = [scale.encode(own) for scale, own in zip(self._scales, values.T, strict=True)]
        parts.append(np.isnan(cases.values[:, self._stay_empty]))
        return np.hstack([*parts, self._label(cases)])

    def _label(self, cases: Cases) -> np.ndarray:
        if self._number is None or cases.numbers is None:
            return np.eye(len(self._schema.classes))[cases.labels]
        return np.hstack(
            [np.eye(NUMBER_STRATA)[self._strata(cases)], self._number.encode(cases.numbers)]
        )

    def _fit(self, block: _Block, encoded: np.ndarray, with_trees: bool) -> _Model:
        outputs = np.concatenate([self._places[column] for column in block.columns])
        label = np.arange(encoded.shape[1])[-self._label(self._fitted[:0]).shape[1] :]
        targets, others = encoded[:, outputs], np.setdiff1d(np.arange(label[0]), outputs)

        means = np.linalg.pinv(encoded[:, label]) @ encoded  # [label, encoded]
        left = encoded - encoded[:, label] @ means
        related = np.abs(left[:, others].T @ left[:, outputs]).max(axis=1, initial=0)
        related /= np.linalg.norm(left[:, others], axis=0) + 1e-6
        others = others[np.argsort(-related, kind="stable")[:MOST_INPUTS]]
        inputs = np.concatenate([others, label])

        # Neither the label is shrunk, nor how much the other columns point to it: results that
        # agreed less within a class than real ones do would flatter every policy.
        signs = encoded[:, others] - encoded[:, others].mean(axis=0)
        signs = np.linalg.svd(signs.T @ encoded[:, label], full_matrices=False)[0]
        unshrunk = block_diag(signs[:, : min(len(label) - 1, MOST_SIGNS)], np.eye(len(label)))
        design = encoded[:, inputs] @ unshrunk
        explained = unshrunk @ np.linalg.pinv(design) @ encoded  # [inputs, encoded]
        left = encoded - encoded[:, inputs] @ explained
        slopes = _ridge(left[:, others], left[:, outputs])
        coefficients = explained[:, outputs] - explained[:, others] @ slopes
        coefficients[: len(others)] += slopes

        predicted = encoded[:, inputs] @ coefficients
        trees = {}
        for output in range(len(outputs) * (with_trees and len(encoded) >= FEWEST_FOR_TREES)):
            both = np.column_stack([encoded[:, inputs], predicted[:, output]])
            if found := _residual_trees(both, targets[:, output] - predicted[:, output]):
                trees[output] = found
        centred = predicted - predicted.mean(axis=0)
        return _Model(inputs, coefficients, np.linalg.eigh(centred.T @ centred)[1][:, -3:], trees)

    def _donate(
        self, model: _Model, own: _Donors, predicted: np.ndarray, strata: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each case, a donor's values, and how far its own prediction is from the donor's."""
        assert model.donors is not None
        donated, shifts = np.empty((len(strata), own.values.shape[1])), predicted.copy()
        for stratum in np.unique(strata):
            donors = own if (own.strata == stratum).sum() >= FEWEST_DONORS else model.donors
            alike, rows = donors.strata == stratum, strata == stratum
            pool = np.flatnonzero(alike | (alike.sum() < FEWEST_DONORS))
            ranks = np.arange(1, min(NEAREST, len(pool)) + 1)
            tree = KDTree(self._apart(donors.predicted[pool] @ model.axes))
            near = pool[tree.query(self._apart(predicted[rows] @ model.axes), ranks)[1]]
            keys = self._random.exponential(size=near.shape) / donors.weights[near]
            picked = near[np.arange(len(near)), keys.argmin(axis=1)]
            donated[rows] = donors.values[picked]
            shifts[rows] -= donors.predicted[picked]
        return donated, shifts

    def _apart(self, points: np.ndarray) -> np.ndarray:
        """Equal predictions would all have the same few nearest."""
        return points + 0.01 * self._random.standard_normal(points.shape)


def _ridge(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[inputs, targets], with each target's penalty by generalised cross-validation."""
    spreads, axes = np.linalg.eigh(inputs.T @ inputs)
    along = axes.T @ (inputs.T @ targets)
    shrunk = 1 / (spreads.clip(0) + RIDGES[:, None])  # [ridges, inputs]
    errors = np.square(targets).sum(axis=0) - (2 * shrunk - spreads * shrunk**2) @ along**2
    free = (len(inputs) - 1.4 * (spreads * shrunk).sum(axis=1)).clip(1e-3)
    return axes @ (shrunk[(errors / free[:, None] ** 2).argmin(axis=0)].T * along)


def _residual_trees(inputs: np.ndarray, residuals: np.ndarray) -> Any:
    """None, unless they clearly help on a quarter that they have not seen."""
    held = np.arange(len(inputs)) % 4 == 0
    trees = boost(
        (inputs[~held], residuals[~held]),
        classes=None,
        categorical=np.zeros(0, dtype=bool),
        rounds=60,
        validation=(inputs[held], residuals[held]),
        learning_rate=0.15,
        num_leaves=8,
        max_bin=63,
        num_threads=1,
    )
    left = trees.best_score["valid_0"]["l2"]
    return trees if left < 0.97 * np.square(residuals[held]).mean() else None
