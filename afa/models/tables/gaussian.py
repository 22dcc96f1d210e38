"""Gaussian classes with one shrunken covariance: few parameters, for wide or small tables."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.core.tasks import softmax
from afa.models.tables.columns import CoveredColumns
from afa.models.tables.gates import Gate, cells_of
from afa.models.tables.mixture import Doubt

# Where a column's next value is imagined, in standard deviations.
NODES = np.array([-2, -1, 0, 1, 2], dtype=np.float32)
SMALLEST_VARIANCE = 1e-3
# Working on this many values at a time keeps them in the processor's cache.
VALUES_PER_CHUNK = 2**16

NOISE_VARIANCE = 0.002
# In a column's variance: how near a cell's class mean lies to none, to the overall one, or neither.
PRIOR_VARIANCES = np.array([0.005, 0.005, 1.0])
EM_STEPS = 15


@dataclass(frozen=True)
class Gaussian(Part, kind="gaussian_classes"):
    covered: CoveredColumns
    log_prior: np.ndarray  # [classes]
    means: np.ndarray  # [classes, columns]
    covariance: np.ndarray  # [columns, columns]
    # Once its gates are known, a case takes its cell's prior and means instead.
    gates: list[Gate] = field(default_factory=list)
    cell_log_priors: np.ndarray | None = None  # [cells, classes]
    cell_means: np.ndarray | None = None  # [cells, classes, columns]

    @property
    def reads_absence(self) -> bool:
        return self.covered.reads_absence

    @cached_property
    def _by_cell(self) -> tuple[np.ndarray, np.ndarray]:
        """Priors and means, with a last cell for the cases that lack a gate."""
        priors, means = self.log_prior[None], self.means[None]
        if self.cell_log_priors is None or self.cell_means is None:
            return priors, means
        return np.vstack([self.cell_log_priors, priors]), np.vstack([self.cell_means, means])

    def cell_gains(self, doubt: Doubt) -> np.ndarray:
        """Each column's information in each cell, with nothing else known: [cells, columns]."""
        priors, means = self._by_cell
        offsets = means / _spread(self.covariance.diagonal())
        return _information(softmax(priors), offsets, doubt)[:-1]

    def _conditioned(self, state: State) -> dict[str, Any]:
        """Take in each finding as one more row of each case's Cholesky factor."""
        count, rows = len(state.known), np.arange(len(state.known))
        cells = cells_of(self.gates, self.covered.scores(state))[0]
        if id(self) not in state.memory or (cells != state.memory[id(self)]["cells"]).any():
            state.memory[id(self)] = {
                "used": 0,
                "cells": cells,
                "logits": self._by_cell[0][cells],
                "means": self._by_cell[1][cells],  # [cases, classes, columns]
                "variances": np.tile(self.covariance.diagonal(), (count, 1)),  # [cases, columns]
                "factor": np.empty((count, 8, len(self.covariance)), np.float32),  # 8: room
            }
        memory: dict[str, Any] = state.memory[id(self)]
        for column, score, found in self.covered.findings(state)[memory["used"] :]:
            if memory["used"] == memory["factor"].shape[1]:
                memory["factor"] = np.tile(memory["factor"], (1, 2, 1))
            factor = memory["factor"][:, : memory["used"]]
            weight = (found / _spread(memory["variances"][rows, column]))[:, None]
            surprise = (score[:, None] - memory["means"][rows, :, column]) * weight
            explained = (factor[rows, :, column][:, None] @ factor)[:, 0]
            row = (self.covariance[column] - explained) * weight  # [cases, columns]
            memory["factor"][:, memory["used"]] = row
            memory["logits"] -= np.square(surprise) / 2
            memory["means"] += surprise[..., None] * row[:, None]
            memory["variances"] -= np.square(row)
            memory["used"] += 1
        return memory

    def predict(self, state: State) -> np.ndarray:
        return softmax(self._conditioned(state)["logits"])

    def gains(self, state: State, rows: np.ndarray, doubt: Doubt) -> np.ndarray:
        """Each column's information on the class, given what is known: [rows, columns]."""
        memory, classes = self._conditioned(state), self.predict(state)[rows]
        offsets = memory["means"][rows] / _spread(memory["variances"][rows])[:, None]
        size = max(1, VALUES_PER_CHUNK // (self.means.size * len(NODES)))
        chunks = (slice(start, start + size) for start in range(0, len(classes), size))
        return np.concatenate(
            [_information(classes[part], offsets[part], doubt) for part in chunks]
        )


def _spread(variances: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(variances, SMALLEST_VARIANCE))


def _information(classes: np.ndarray, offsets: np.ndarray, doubt: Doubt) -> np.ndarray:
    """`offsets` [cases, classes, columns] are class means in standard deviations."""
    prior = classes.T[..., None]  # [classes, cases, 1]
    offsets = np.ascontiguousarray(offsets.swapaxes(0, 1))  # [classes, cases, columns]
    offsets -= (prior * offsets).sum(axis=0)
    spread = np.sqrt(1 + (prior * np.square(offsets)).sum(axis=0))
    joint = NODES[:, None, None] * spread - offsets[:, None]  # [classes, nodes, cases, columns]
    joint *= joint
    joint *= -0.5
    np.exp(np.maximum(joint, -25, out=joint), out=joint)
    joint *= prior[:, None] / joint.sum(axis=1, keepdims=True)
    return doubt(prior) - doubt(joint).sum(axis=0)


def fit_gaussian(
    covered: CoveredColumns, cases: Cases, schema: Schema, gates: list[Gate]
) -> Gaussian:
    scores, labels, classes = covered.transform(cases.values), cases.labels, len(schema.classes)
    counts, sums = _totals(scores, labels, classes)
    means = sums / (counts + 1)
    covariance = _covariance(scores - means[labels])
    # James–Stein: class means that differ no more than chance would have it shrink to nothing,
    # or to their trend if they are a number's levels.
    trend = _trend(means, counts, labels) if schema.numbers else 0
    means -= trend
    separation = (counts * means**2).sum(axis=0) / (covariance.diagonal() - NOISE_VARIANCE)
    means = trend + means * np.clip(1 - (classes - 1) / (separation + 1e-9), 0.05, 1)
    log_prior = np.log(np.bincount(labels, minlength=classes) + 0.5)
    log_prior, means, covariance = (a.astype(np.float32) for a in (log_prior, means, covariance))
    plain = Gaussian(covered, log_prior, means, covariance)
    return _gated(plain, gates, scores, labels) if gates else plain


def _trend(means: np.ndarray, counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The line through the levels' `means` [levels, columns], against their normal scores."""
    from scipy.special import ndtri

    sizes = np.bincount(labels, minlength=len(means)) + 0.5
    places = ndtri((sizes.cumsum() - sizes / 2) / sizes.sum())[:, None]
    return places * (counts * places * means).sum(axis=0) / ((counts * places**2).sum(axis=0) + 1)


def _gated(plain: Gaussian, gates: list[Gate], scores: np.ndarray, labels: np.ndarray) -> Gaussian:
    """`plain` was fitted on the same cases, and goes on serving those that lack a gate."""
    classes, own = len(plain.log_prior), [gate.column for gate in gates]
    cells, count = cells_of(gates, scores)
    scores, labels, cells = (array[cells < count] for array in (scores, labels, cells))
    joint = cells * classes + labels
    counts, sums = (a.reshape(count, classes, -1) for a in _totals(scores, joint, count * classes))
    centres = sums.sum(axis=1, keepdims=True) / (counts.sum(axis=1, keepdims=True) + 1)
    variances = plain.covariance.diagonal()
    offsets = (sums - counts * centres) / np.maximum(counts, 1)
    means = centres + _shrunken(offsets, variances / (counts + 1e-3), plain.means, variances)
    covariance = _covariance(scores - means[cells, labels])
    # Within a cell, its prior holds all that the gates say.
    means[..., own], covariance[own], covariance[:, own] = 0, 0, 0
    covariance[own, own] = variances[own]
    sizes = np.bincount(joint, minlength=count * classes).reshape(count, classes)
    log_priors = np.log(sizes + 4 * classes * softmax(plain.log_prior))
    covariance, log_priors, means = (a.astype(np.float32) for a in (covariance, log_priors, means))
    return replace(
        plain, covariance=covariance, gates=gates, cell_log_priors=log_priors, cell_means=means
    )


def _shrunken(
    offsets: np.ndarray, noise: np.ndarray, overall: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Posterior means of `offsets` [cells, classes, columns], under a prior fitted to them all."""
    centres = np.stack([0 * overall, overall, 0 * overall])[:, None]  # [3, 1, classes, columns]
    spreads = PRIOR_VARIANCES[:, None, None, None] * variances
    fits = -(np.square(offsets - centres) / (spreads + noise) + np.log(spreads + noise)) / 2
    weights = np.full((3, 1, 1, 1), 1 / 3)
    for _ in range(EM_STEPS):
        shares = softmax(fits + np.log(weights + 1e-3), axis=0)
        weights = shares.mean(axis=(1, 2, 3), keepdims=True)
    return (shares * (centres + (offsets - centres) * spreads / (spreads + noise))).sum(axis=0)


def _totals(scores: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The number and the sum of each group's values: both [count, columns]."""
    members = np.eye(count)[groups].T
    return members @ ~np.isnan(scores), members @ np.nan_to_num(scores)


def _covariance(residuals: np.ndarray) -> np.ndarray:
    from sklearn.covariance import ledoit_wolf

    present, residuals = (~np.isnan(residuals)).sum(axis=0), np.nan_to_num(residuals)
    variances = (residuals**2).sum(axis=0) / np.maximum(present, 1) + NOISE_VARIANCE
    correlation = ledoit_wolf(residuals / np.sqrt(variances), assume_centered=True)[0]
    covariance: np.ndarray = correlation * np.sqrt(np.outer(variances, variances))
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), variances) + NOISE_VARIANCE)
    return covariance
