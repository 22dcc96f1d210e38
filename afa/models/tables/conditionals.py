"""What some columns are expected to be, given the others and the label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtri

from afa.models.tables.trees import boost

MOST_INPUTS = 30  # beside the label
MOST_CATEGORIES = 12  # the commonest of a column; others come with their donor
MOST_SIGNS = 2
FEWEST_FOR_TREES = 150
RIDGES = np.logspace(-1, 4, 11)


class Scale:
    """A column as the models see it: its normal score, or an indicator for each category."""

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

    def moved(self, values: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The recorded values that are nearest to `values` [cases] plus `shifts` [cases, size]."""
        scores = self.encode(values) + shifts
        if self.categorical:
            found = self.levels[scores.argmax(axis=1)]
            return np.where(np.isin(values, self.levels), found, values)
        borders = (self.scores[1:] + self.scores[:-1]) / 2
        return self.levels[borders.searchsorted(scores[:, 0])]


@dataclass(frozen=True)
class Conditional:
    """A linear model, and trees for what it leaves."""

    inputs: np.ndarray  # positions in an encoded case
    coefficients: np.ndarray  # [inputs, outputs]
    axes: np.ndarray  # [outputs, up to 3]: those along which predictions differ most
    trees: dict[int, Any]  # by output, where they help

    def predict(self, encoded: np.ndarray, with_trees: bool) -> np.ndarray:  # [cases, outputs]
        inputs = encoded[:, self.inputs]
        predicted = inputs @ self.coefficients
        for output, trees in self.trees.items() if with_trees else ():
            both = np.column_stack([inputs, predicted[:, output]])
            predicted[:, output] += trees.predict(both, num_threads=1)
        return predicted


def spreads_within(encoded: np.ndarray, label: np.ndarray) -> np.ndarray:
    """[positions]: how far each varies among cases with the same label."""
    return np.linalg.norm(_apart_from(encoded[:, label], encoded), axis=0) + 1e-6


def _apart_from(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return targets - inputs @ (np.linalg.pinv(inputs) @ targets)


def fit_conditional(
    encoded: np.ndarray,  # [cases, positions]
    rows: np.ndarray,  # [cases] bool: those to fit to
    outputs: np.ndarray,  # positions, like `label`
    label: np.ndarray,
    spreads: np.ndarray,
    with_trees: bool,
) -> Conditional:
    targets, left = encoded[np.ix_(rows, outputs)], np.zeros((len(encoded), len(outputs)))
    left[rows] = _apart_from(encoded[np.ix_(rows, label)], targets)
    # This runs for every column, so it reads the whole table once and copies none of it.
    related = np.abs(encoded.T @ left).max(axis=1) / spreads
    others = np.setdiff1d(np.arange(encoded.shape[1]), [*outputs, *label])
    others = others[np.argsort(-related[others], kind="stable")[:MOST_INPUTS]]

    positions = np.concatenate([others, label])
    inputs = encoded[:, positions][rows]
    coefficients = _linear(inputs[:, : len(others)], inputs[:, len(others) :], targets)
    predicted, trees = inputs @ coefficients, {}
    for output in range(len(outputs)) if with_trees and len(inputs) >= FEWEST_FOR_TREES else ():
        both = np.column_stack([inputs, predicted[:, output]])
        if found := _residual_trees(both, targets[:, output] - predicted[:, output]):
            trees[output] = found
    centred = predicted - predicted.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -3:]
    return Conditional(positions, coefficients, axes, trees)


def _linear(others: np.ndarray, label: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Coefficients [others + label, targets].

    Neither the label is shrunk, nor how far the other columns point to it: results that agreed less
    within a class than real ones do would flatter every policy.
    """
    signs = np.linalg.svd((others - others.mean(axis=0)).T @ label, full_matrices=False)[0]
    signs = signs[:, : min(label.shape[1] - 1, MOST_SIGNS)]
    unshrunk, design = block_diag(signs, np.eye(label.shape[1])), np.hstack([others @ signs, label])
    inverse = np.linalg.pinv(design)
    for_others, for_targets = inverse @ others, inverse @ targets
    slopes = _ridge(others - design @ for_others, targets - design @ for_targets)
    coefficients = unshrunk @ (for_targets - for_others @ slopes)
    coefficients[: len(slopes)] += slopes
    return coefficients


def _ridge(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[inputs, targets], with each target's penalty by generalised cross-validation."""
    spreads, axes = np.linalg.eigh(inputs.T @ inputs)
    along = axes.T @ (inputs.T @ targets)
    shrunk = 1 / (spreads.clip(0) + RIDGES[:, None])  # [ridges, inputs]
    errors = np.square(targets).sum(axis=0) - (2 * shrunk - spreads * shrunk**2) @ along**2
    # The usual factor against its habit of smoothing too little.
    free = (len(inputs) - 1.4 * (spreads * shrunk).sum(axis=1)).clip(1e-3)
    return axes @ (shrunk[(errors / free[:, None] ** 2).argmin(axis=0)].T * along)


def _residual_trees(inputs: np.ndarray, residuals: np.ndarray) -> Any:
    """None, unless they clearly help on a quarter of the cases that they have not seen."""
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
