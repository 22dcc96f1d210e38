"""Fitting the two generative models that the planner goes by."""

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.ensemble import RandomForestClassifier

from afa.core.losses import softmax
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.forest import BINS, TINY, Forest
from afa.methods.refine.gaussian import Gaussian

# A purchase takes time in proportion to all components, so deeper trees are fewer.
MAX_TREES, MAX_COMPONENTS = 20, 1920
COMPONENTS_PER_TREE = 192
CASES_PER_COMPONENT = 16
EM_STEPS = 3
# A case lends this weight to each neighbouring bin of a continuous column.
SPILL = 0.5
NOISE_VARIANCE = 0.02


def fit_gaussian(
    covered: CoveredColumns, scores: np.ndarray, labels: np.ndarray, classes: int
) -> Gaussian:
    """`scores` [cases, columns] come from `covered.transform`."""
    present, members = ~np.isnan(scores), np.eye(classes)[labels]
    counts = members.T @ present  # [classes, columns]
    means = members.T @ np.nan_to_num(scores) / (counts + 1)
    residuals = np.nan_to_num(scores - means[labels])
    variances = (residuals**2).sum(axis=0) / np.maximum(present.sum(axis=0), 1) + NOISE_VARIANCE
    correlation = ledoit_wolf(residuals / np.sqrt(variances), assume_centered=True)[0]
    covariance = correlation * np.sqrt(np.outer(variances, variances))
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), variances) + NOISE_VARIANCE)
    # James–Stein: class means that differ no more than chance would have it shrink to nothing.
    separation = (counts * means**2).sum(axis=0) / variances
    means *= np.clip(1 - (classes - 1) / (separation + 1e-9), 0.05, 1)
    log_prior = np.log(members.sum(axis=0) + 0.5)
    return Gaussian(covered, *(a.astype(np.float32) for a in (log_prior, means, covariance)))


def fit_forest(
    covered: CoveredColumns, scores: np.ndarray, labels: np.ndarray, classes: int, seed: int
) -> Forest:
    """`scores` [cases, columns] come from `covered.transform`."""
    edges = np.stack([_edges(column) for column in scores.T])
    bins = (scores[..., None] > edges).sum(axis=2)
    leaves = max(2, min(COMPONENTS_PER_TREE, len(labels) // CASES_PER_COMPONENT) // classes)
    trees = int(np.clip(MAX_COMPONENTS // (leaves * classes), 1, MAX_TREES))
    forest = RandomForestClassifier(
        trees, criterion="entropy", max_leaf_nodes=leaves, min_samples_leaf=3, random_state=seed
    )
    inputs = np.where(np.isnan(scores), np.nan, bins)
    reached = forest.fit(inputs, labels).apply(inputs)
    reached = np.stack([np.unique(tree, return_inverse=True)[1] for tree in reached.T], axis=1)

    cells = _soft_cells(scores, bins)  # [cases, BINS, columns]
    overall = _normalised(cells.sum(axis=0) + 1e-4)
    # Fewer cases per class leave a component closer to its class's histogram.
    smoothing = max(0.3, (700 * classes / len(labels)) ** 1.5)
    log_weights, histograms = [], []
    for label in range(classes):
        own = cells[labels == label]
        prior = smoothing * _normalised(own.sum(axis=0) + 2 * overall)
        shares = np.eye(leaves, dtype=np.float32)[reached[labels == label]]
        flat = own.reshape(len(own), cells[0].size)
        for step in range(EM_STEPS + 1):
            counts = (shares.reshape(len(own), trees * leaves).T @ flat).reshape(-1, *prior.shape)
            histogram, log_weight = _normalised(counts + prior), np.log(shares.sum(axis=0) + 0.02)
            if step < EM_STEPS:
                fit = flat @ np.log(histogram).reshape(trees * leaves, -1).T
                shares = softmax(fit.reshape(shares.shape) + log_weight)  # [cases, trees, leaves]
                shares[shares < TINY] = 0  # or they become denormal
        log_weights.append(log_weight)
        histograms.append(histogram)
    return Forest(covered, edges, np.stack(log_weights), np.stack(histograms))


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-2, keepdims=True)


def _edges(column: np.ndarray) -> np.ndarray:
    """Bins of near-equal counts; a value that many cases share gets a bin of its own."""
    edges = np.full(BINS - 1, np.inf, dtype=np.float32)
    rest = np.sort(column[~np.isnan(column)])
    few_values = len(np.unique(rest)) <= BINS
    for index in range(BINS - 1):
        if not len(rest):
            break
        last = rest[0 if few_values else max(len(rest) // (BINS - index) - 1, 0)]
        rest = rest[rest > last]
        if len(rest):
            edges[index] = (last + rest[0]) / 2
    return edges


def _soft_cells(scores: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Each case's weight in each bin: [cases, BINS, columns]; all zero where it is missing."""
    cells = (bins[..., None] == np.arange(BINS)) & ~np.isnan(scores)[..., None]
    share = cells.mean(axis=0)  # [columns, BINS]
    source, target = share[:, :, None], share[:, None, :]
    continuous = np.array([len(np.unique(c[~np.isnan(c)])) > BINS for c in scores.T])
    # Nothing spills into or out of a crowded bin, such as the zeros of a count.
    neighbours = np.abs(np.subtract.outer(np.arange(BINS), np.arange(BINS))) == 1
    spills = neighbours & (np.maximum(source, target) < 0.35) & continuous[:, None, None]
    kernel = np.eye(BINS) + SPILL * spills * np.minimum(1, target / (source + TINY))
    kernel /= kernel.sum(axis=2, keepdims=True)
    return np.ascontiguousarray(
        (cells.swapaxes(0, 1) @ kernel.astype(np.float32)).transpose(1, 2, 0)
    )
