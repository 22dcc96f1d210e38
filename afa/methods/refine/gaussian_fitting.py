"""Fitting Gaussian classes, with or without gates."""

import numpy as np
from scipy.special import ndtri
from sklearn.covariance import ledoit_wolf

from afa.core.losses import softmax
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.gaussian import Gaussian
from afa.models.tables.gates import Gate, cells_of

NOISE_VARIANCE = 0.02
# In a column's variance: how near a cell's class mean lies to none, to the overall one, or neither.
PRIOR_VARIANCES = np.array([0.005, 0.005, 1.0])
EM_STEPS = 15


def fit_gaussian(
    covered: CoveredColumns,
    scores: np.ndarray,
    labels: np.ndarray,
    classes: int,
    ordered: bool = False,
) -> Gaussian:
    """`scores` [cases, columns] come from `covered.transform`. A number's levels are `ordered`."""
    counts, sums = _totals(scores, labels, classes)
    means = sums / (counts + 1)
    covariance = _covariance(scores - means[labels])
    # James–Stein: class means that differ no more than chance would have it shrink to nothing,
    # or to their trend.
    trend = _trend(means, counts, labels) if ordered else 0
    means -= trend
    separation = (counts * means**2).sum(axis=0) / (covariance.diagonal() - NOISE_VARIANCE)
    means = trend + means * np.clip(1 - (classes - 1) / (separation + 1e-9), 0.05, 1)
    log_prior = np.log(np.bincount(labels, minlength=classes) + 0.5)
    log_prior, means, covariance = (a.astype(np.float32) for a in (log_prior, means, covariance))
    return Gaussian(covered, log_prior, means, covariance)


def _trend(means: np.ndarray, counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The line through the levels' `means` [levels, columns], against their normal scores."""
    sizes = np.bincount(labels, minlength=len(means)) + 0.5
    places = ndtri((sizes.cumsum() - sizes / 2) / sizes.sum())[:, None]
    return places * (counts * places * means).sum(axis=0) / ((counts * places**2).sum(axis=0) + 1)


def fit_gated(
    plain: Gaussian, gates: list[Gate], scores: np.ndarray, labels: np.ndarray
) -> Gaussian:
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
    return Gaussian(
        plain.covered, plain.log_prior, plain.means, covariance, gates, log_priors, means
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
    present, residuals = (~np.isnan(residuals)).sum(axis=0), np.nan_to_num(residuals)
    variances = (residuals**2).sum(axis=0) / np.maximum(present, 1) + NOISE_VARIANCE
    correlation = ledoit_wolf(residuals / np.sqrt(variances), assume_centered=True)[0]
    covariance: np.ndarray = correlation * np.sqrt(np.outer(variances, variances))
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), variances) + NOISE_VARIANCE)
    return covariance
