"""Filling in the results that nobody ordered: multiple imputation by chained equations.

Models of each feature, given the others and the label, are fitted to training cases. A gap gets its
model's prediction plus the residual of a donor: a case of the same class with a like prediction,
whose result was recorded. Donors come from the cases that are being filled. So what the models got
wrong, and a policy has learned from them, is not repeated in the cases that judge that policy.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from afa.core.dataset import Cases, Dataset
from afa.core.schema import Schema
from afa.models.tables.conditionals import Conditional, Scale, fit_conditional, spreads_within

LINEAR_SWEEPS, TREE_SWEEPS = 6, 2
MOST_FITTED = 20_000  # cases
NEAREST, FEWEST_DONORS, PLENTY_OF_DONORS = 4, 3, 1000
NUMBER_STRATA = 4  # a label that is a number is matched by its quarter
# A split gets as many draws as make about this many cases, within the bounds that follow.
CASES_IN_ALL_DRAWS = 8000
DRAWS, TRAINING_DRAWS = (5, 10), (1, 4)
FEW_GAPS, DRAWS_FOR_FEW = 0.05, 3  # with a smaller share of the values, draws hardly differ


def with_gaps_filled(dataset: Dataset, seed: int) -> Dataset:
    """Only training cases fit the models, and each split has its own donors."""
    schema, train, held_out = dataset.schema, dataset.train, [dataset.validation, dataset.test]
    if not schema.not_ordered or not any(gaps_of(schema, c).any() for c in (train, *held_out)):
        return dataset
    filler = Filler(schema, train, held_out, seed)
    few = gaps_of(schema, train).mean() < FEW_GAPS
    train = filler.fill(train, (1, 1) if few else TRAINING_DRAWS)
    validation, test = (filler.fill(cases, DRAWS) for cases in held_out)
    return replace(dataset, train=train, validation=validation, test=test)


def filled(schema: Schema, cases: Cases, unreadable: np.ndarray | np.bool_ = np.False_) -> Cases:
    """Labelled cases that no policy has learned from, by models of their own.

    `unreadable` [cases, width] results were ordered, and the policy would make nothing of them.
    """
    if not (gaps_of(schema, cases) & ~unreadable).any():
        return cases
    return Filler(schema, cases, [], seed=0).fill(cases, DRAWS, unreadable)


def gaps_of(schema: Schema, cases: Cases) -> np.ndarray:
    """[cases, width]: the values that nobody ordered."""
    return np.isnan(cases.values) & schema.is_not_ordered[schema.owners]


class _Block(NamedTuple):
    """Columns that are filled together, from one donor."""

    columns: tuple[int, ...]
    whole: bool  # a feature; else one column of a panel that was otherwise recorded


class _Donors(NamedTuple):
    values: np.ndarray  # [donors, columns]
    predicted: np.ndarray  # [donors, outputs]
    strata: np.ndarray  # [donors]
    weights: np.ndarray  # [donors]


class Filler:
    """Fitted to `cases`. Of the `others` that it will fill, it sees only where the gaps are."""

    def __init__(self, schema: Schema, cases: Cases, others: Sequence[Cases], seed: int) -> None:
        self._schema, self._random = schema, np.random.default_rng(seed)
        sample = cases.sample(MOST_FITTED, seed)
        self._ever = ~np.isnan(sample.values).all(axis=0)  # [width]
        rows = [self._rows_by_block(gaps_of(schema, part)) for part in (cases, *others)]
        needed = [block for block in rows[0] if any(len(part[block]) for part in rows)]
        self._blocks = sorted(needed, key=lambda block: (block.whole, len(rows[0][block])))

        self._scales = [
            Scale(values, column.kind == "categorical")
            for column, values in zip(schema.columns, sample.values.T, strict=True)
        ]
        ends = np.cumsum([scale.size for scale in self._scales])
        self._places = np.split(np.arange(ends[-1]), ends[:-1])  # of each column, when encoded
        self._number = None if sample.numbers is None else Scale(sample.numbers, categorical=False)
        self._stay_empty = (np.isnan(sample.values) & ~gaps_of(schema, sample)).any(axis=0)
        self._models: dict[_Block, Conditional] = {}
        self._spare_donors: dict[_Block, _Donors] = {}  # for a class that has none of its own
        self._draw(sample, fitting=True)

    def fill(
        self, cases: Cases, draws: tuple[int, int], unreadable: np.ndarray | np.bool_ = np.False_
    ) -> Cases:
        """A result that no fitted case has stays empty."""
        gaps, count = gaps_of(self._schema, cases), 1
        if gaps.any():
            count = int(np.clip(CASES_IN_ALL_DRAWS // len(cases), *draws))
            count = min(count, DRAWS_FOR_FEW) if gaps.mean() < FEW_GAPS else count
        every = [np.where(gaps & unreadable, np.nan, self._draw(cases)) for _ in range(count)]
        values = np.stack(every, axis=1)
        gaps &= ~np.isnan(values[:, 0])
        redrawn = values[:, 1:] if count > 1 else None
        return replace(cases, values=values[:, 0].copy(), filled=gaps, redrawn=redrawn)

    def _draw(self, cases: Cases, fitting: bool = False) -> np.ndarray:
        """[cases, width]. Donors are weighted by a Bayesian bootstrap, so that draws differ by as
        much as the recorded results leave in doubt.
        """
        gaps, values = gaps_of(self._schema, cases), cases.values.copy()
        groups = np.arange(len(cases)) if cases.groups is None else cases.groups
        # Uneven enough for the mean of the nearest donors to vary as another sample's would.
        weights = self._random.gamma(1 - 2 / NEAREST, size=groups.max(initial=0) + 1)[groups]
        (strata, label), rows_of = self._label(cases), self._rows_by_block(gaps)
        columns = [scale.encode(own) for scale, own in zip(self._scales, values.T, strict=True)]
        encoded = np.hstack([*columns, np.isnan(values[:, self._stay_empty]), label])
        encoded = np.asfortranarray(encoded)  # it is read and written by the column
        label_places = np.arange(encoded.shape[1])[-label.shape[1] :]
        spreads: dict[int, np.ndarray] = {}  # by sweep

        for sweep, block in product(range(LINEAR_SWEEPS + TREE_SWEEPS), self._blocks):
            own, rows, with_trees = list(block.columns), rows_of[block], sweep >= LINEAR_SWEEPS
            recorded = ~gaps[:, own].all(axis=1) & ~np.isnan(values[:, own]).any(axis=1)
            outputs = np.concatenate([self._places[column] for column in own])
            if fitting and sweep <= LINEAR_SWEEPS and recorded.any():
                if sweep not in spreads:
                    spreads[sweep] = spreads_within(encoded, label_places)
                self._models[block] = fit_conditional(
                    encoded, recorded, outputs, label_places, spreads[sweep], with_trees
                )
            if block not in self._models or not (fitting or len(rows)):
                continue
            predicted = self._models[block].predict(encoded, with_trees)
            donors = _Donors(*(a[recorded] for a in (values[:, own], predicted, strata, weights)))
            if fitting:
                self._spare_donors[block] = donors
            donated, shifts = self._donate(block, donors, predicted[rows], strata[rows])
            for column, value in zip(own, donated.T, strict=True):
                scale, places = self._scales[column], self._places[column]
                values[rows, column] = scale.moved(value, shifts[:, np.isin(outputs, places)])
                encoded[rows[:, None], places] = scale.encode(values[rows, column])
        return values

    def _rows_by_block(self, gaps: np.ndarray) -> dict[_Block, np.ndarray]:
        found = {}
        for feature in range(len(self._schema.features)):
            slots = self._schema.slots_of(feature)
            if not (panel := tuple(slots[self._ever[slots]].tolist())):
                continue
            whole = gaps[:, panel].all(axis=1)
            found[_Block(panel, True)] = np.flatnonzero(whole)
            found |= {_Block((c,), False): np.flatnonzero(gaps[:, c] & ~whole) for c in panel}
        return found

    def _label(self, cases: Cases) -> tuple[np.ndarray, np.ndarray]:
        """The strata [cases] within which donors are matched, and the label as an input."""
        classes = len(self._schema.classes)
        if self._number is None or cases.numbers is None:
            return cases.labels, np.eye(classes)[cases.labels]
        strata = cases.labels * NUMBER_STRATA // classes
        return strata, np.hstack(
            [np.eye(NUMBER_STRATA)[strata], self._number.encode(cases.numbers)]
        )

    def _donate(
        self, block: _Block, own: _Donors, predicted: np.ndarray, strata: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each case, a donor's values, and how far its own prediction is from the donor's."""
        axes = self._models[block].axes
        donated, shifts = np.empty((len(strata), len(block.columns))), predicted.copy()
        for stratum in np.unique(strata):
            enough = (own.strata == stratum).sum() >= FEWEST_DONORS
            donors = own if enough else self._spare_donors[block]
            alike, rows = donors.strata == stratum, strata == stratum
            pool = np.flatnonzero(alike | (alike.sum() < FEWEST_DONORS))
            if len(pool) > (plenty := max(PLENTY_OF_DONORS, NEAREST * int(rows.sum()))):
                pool = self._random.choice(pool, plenty, replace=False)
            points = self._apart(donors.predicted[pool] @ axes)
            tree = KDTree(points, compact_nodes=False, balanced_tree=False)  # it is asked once
            ranks = np.arange(1, min(NEAREST, len(pool)) + 1)
            near = pool[tree.query(self._apart(predicted[rows] @ axes), ranks)[1]]  # [cases, ranks]
            keys = self._random.exponential(size=near.shape) / donors.weights[near].clip(1e-12)
            picked = near[np.arange(len(near)), keys.argmin(axis=1)]
            donated[rows] = donors.values[picked]
            shifts[rows] -= donors.predicted[picked]
        return donated, shifts

    def _apart(self, points: np.ndarray) -> np.ndarray:
        """Equal predictions would all have the same few nearest."""
        return points + 0.01 * self._random.standard_normal(points.shape)
