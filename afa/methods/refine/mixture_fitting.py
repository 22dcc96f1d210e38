"""Fitting the mixture model. Its size grows with the cases, within a limit on a purchase's work."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from afa.core.losses import softmax
from afa.methods.refine.binning import bin_edges
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.forest import TINY, Forest

FEWEST_TREES, MAX_TREES = 8, 20
CASES_PER_COMPONENT = 16
# Planning one purchase takes a product for every component, bin and column: this many, at
# `TYPICAL_CASES` and an effort of 1.
PRODUCTS, TYPICAL_CASES = 400_000, 3000
FEWEST_COLUMNS = 24  # a component costs at least as much to update as these do to plan
EM_STEPS = 2
# A case lends this weight to each neighbouring bin of a continuous column.
SPILL = 0.25


def fit_forest(
    covered: CoveredColumns,
    scores: np.ndarray,  # [cases, columns], from `covered.transform`
    labels: np.ndarray,
    classes: int,
    seed: int,
    effort: float = 1.0,
) -> Forest:
    edges = bin_edges(scores, labels)
    bins = (scores[..., None] > edges).sum(axis=2)
    products = effort * PRODUCTS * max(1, len(labels) / TYPICAL_CASES) ** 0.3 * (classes / 2) ** 0.5
    components = products / ((edges.shape[1] + 1) * max(scores.shape[1], FEWEST_COLUMNS))
    leaves = max(
        2, int(min(components / FEWEST_TREES, len(labels) / CASES_PER_COMPONENT) / classes)
    )
    trees = int(np.clip(components // (leaves * classes), 1, MAX_TREES))
    # A leaf holds few of many classes, so each class keeps the leaves that it fills most.
    forest = RandomForestClassifier(
        trees,
        criterion="entropy",
        max_leaf_nodes=leaves * max(1, classes // 3),
        min_samples_leaf=3,
        random_state=seed,
    )
    inputs = np.where(np.isnan(scores), np.nan, bins)
    reached = forest.fit(inputs, labels).apply(inputs)

    cells = _soft_cells(scores, bins, edges.shape[1] + 1)  # [cases, bins, columns]
    overall = _normalised(cells.sum(axis=0) + 1e-4)
    # Fewer cases per class leave a component closer to its class's histogram.
    smoothing = max(0.3, (700 * min(classes, 8) / len(labels)) ** 1.5)
    log_weights, histograms = [], []
    for label in range(classes):
        own = cells[labels == label]
        prior = smoothing * _normalised(own.sum(axis=0) + 2 * overall)
        shares = np.stack([_fullest(tree, leaves) for tree in reached[labels == label].T], axis=1)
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


def _fullest(reached: np.ndarray, leaves: int) -> np.ndarray:
    """Whether each case is in each of the leaves that hold most of them: [cases, leaves]."""
    kept = np.argsort(-np.bincount(reached, minlength=leaves), kind="stable")[:leaves]
    return (reached[:, None] == kept).astype(np.float32)


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-2, keepdims=True)


def _soft_cells(scores: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
    """Each case's weight in each bin: [cases, bins, columns]; all zero where it is missing."""
    cells = (bins[..., None] == np.arange(count)) & ~np.isnan(scores)[..., None]
    share = cells.mean(axis=0)  # [columns, bins]
    source, target = share[:, :, None], share[:, None, :]
    continuous = np.array([len(np.unique(c[~np.isnan(c)])) > count for c in scores.T])
    # Nothing spills into or out of a crowded bin, such as the zeros of a count.
    neighbours = np.abs(np.subtract.outer(np.arange(count), np.arange(count))) == 1
    spills = neighbours & (np.maximum(source, target) < 0.35) & continuous[:, None, None]
    kernel = np.eye(count) + SPILL * spills * np.minimum(1, target / (source + TINY))
    kernel /= kernel.sum(axis=2, keepdims=True)
    return np.ascontiguousarray(
        (cells.swapaxes(0, 1) @ kernel.astype(np.float32)).transpose(1, 2, 0)
    )
