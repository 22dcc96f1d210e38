"""A mixture model whose components start as the leaves of a random forest.

Within a component the binned columns are independent, so any mask is marginalised exactly, and
what every feature would reveal comes from one matrix product. Starting from leaves spends the
components on what separates the classes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.state import State
from afa.core.tasks import softmax
from afa.models.tables.columns import CoveredColumns

TINY = 1e-12
# Under this a component's weight would soon be denormal, which CPUs multiply very slowly.
SMALLEST_WEIGHT = 1e-25
# Working on this many weights at a time keeps them in the processor's cache.
WEIGHTS_PER_CHUNK = 2**16

Doubt = Callable[[np.ndarray], np.ndarray]  # as `entropy_mass`

FEWEST_TREES, MAX_TREES = 8, 12
TREES_PER_LEAF = 3  # trees with few leaves are much alike
CASES_PER_COMPONENT = 16
# Planning one purchase takes a product for every component, bin and column: this many, at
# `TYPICAL_CASES` and an effort of 1.
PRODUCTS, TYPICAL_CASES = 400_000, 3000
FEWEST_COLUMNS = 24  # a component costs at least as much to update as these do to plan
EM_STEPS = 2
FEWEST_CASES = 2  # by weight; a component of fewer would store the bins of a single case
# A case lends this weight to each neighbouring bin of a continuous column.
SPILL = 0.25

FEWEST_BINS, MOST_BINS = 7, 16
# A column with up to this many times as many values as there are bins keeps each apart.
VALUES_PER_BIN = 1.5
MOST_SHARP, SHARPER = 2, 1.1


@dataclass(frozen=True)
class Forest(Part, kind="forest_mixture"):
    covered: CoveredColumns
    edges: np.ndarray  # [columns, bins - 1]
    log_weights: np.ndarray  # [classes, trees, leaves]
    histograms: np.ndarray  # [classes, trees * leaves, bins, columns]

    @property
    def bins(self) -> int:
        return int(self.histograms.shape[2])

    @property
    def reads_absence(self) -> bool:
        return self.covered.reads_absence

    @cached_property
    def _likelihoods(self) -> np.ndarray:
        """[columns * bins + 1, classes, trees, leaves]; the last row is no finding."""
        rows = self.histograms.transpose(3, 2, 0, 1).reshape(-1, *self.log_weights.shape)
        return np.concatenate([rows, np.ones_like(rows[:1])])

    def posterior(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """Of components [cases, classes, trees, leaves] and classes. Trees have an equal say."""
        if id(self) not in state.memory:
            prior = np.exp(self.log_weights)[None]
            start = prior, _normalise(prior)
            state.memory[id(self)] = [0, *(part.repeat(len(state.known), 0) for part in start)]
        used, weights, probabilities = memory = state.memory[id(self)]
        size = max(1, WEIGHTS_PER_CHUNK // self.log_weights.size)
        for column, score, found in self.covered.findings(state)[used:]:
            row = column * self.bins + (score[:, None] > self.edges[column]).sum(axis=1)
            row, probabilities = np.where(found, row, -1), probabilities.copy()
            for chunk in (slice(start, start + size) for start in range(0, len(row), size)):
                if found[chunk].any():
                    weights[chunk] *= self._likelihoods[row[chunk]]
                    probabilities[chunk] = _normalise(weights[chunk])
            memory[:] = memory[0] + 1, weights, probabilities
        return weights, probabilities

    def predict(self, state: State) -> np.ndarray:
        return self.posterior(state)[1]

    def given(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Probabilities [cases, classes] from these `columns` of `values` [cases, all columns]."""
        return self._posterior_given(values, columns)[1]

    def mean_gains(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """What each covered column would add to these `columns`, over the cases: [covered]."""
        weights, probabilities = self._posterior_given(values, columns)
        return self._gains(weights, probabilities, entropy_mass).mean(axis=0)

    def _posterior_given(
        self, values: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        used = np.flatnonzero(np.isin(self.covered.slots, columns))
        scores = self.covered.narrowed(used).transform(values)
        bins = np.where(np.isnan(scores), -1, (scores[..., None] > self.edges[used]).sum(axis=2))
        found = (bins[..., None] == np.arange(self.bins)).reshape(len(values), -1)
        rows = (used[:, None] * self.bins + np.arange(self.bins)).ravel()
        logs = found @ np.log(self._likelihoods[rows].reshape(len(rows), self.log_weights.size))
        logs += self.log_weights.ravel()
        logs -= logs.max(axis=1, keepdims=True)
        weights = np.exp(logs.clip(np.log(SMALLEST_WEIGHT), out=logs), out=logs)
        weights = weights.reshape(-1, *self.log_weights.shape)
        return weights, _normalise(weights)

    def gains(self, state: State, rows: np.ndarray, doubt: Doubt) -> np.ndarray:
        """Each column's information on the class, given what is known: [rows, columns]."""
        weights, probabilities = self.posterior(state)
        return self._gains(weights[rows], probabilities[rows], doubt)

    def _gains(self, weights: np.ndarray, probabilities: np.ndarray, doubt: Doubt) -> np.ndarray:
        classes, table = probabilities.T, self.histograms.reshape(*self.histograms.shape[:2], -1)
        joint = expected(weights, table).reshape(*classes.shape, self.bins, -1)
        return doubt(classes)[:, None] - doubt(joint).sum(axis=1)


def expected(weights: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Outcomes' probabilities [classes, components, outcomes] → [classes, cases, outcomes]."""
    return np.asarray(weights.reshape(*weights.shape[:2], -1).swapaxes(0, 1) @ table)


def _normalise(weights: np.ndarray) -> np.ndarray:
    """Scale [cases, classes, trees, leaves] in place; returns the totals [cases, classes]."""
    count, classes, trees, leaves = weights.shape
    flat = weights.reshape(count, classes, -1)  # NumPy is slow along a short last axis
    totals = flat.sum(axis=1).reshape(-1, leaves) @ np.full(leaves, trees, dtype=weights.dtype)
    flat *= (1 / totals).repeat(leaves).reshape(count, 1, -1)
    np.maximum(flat, SMALLEST_WEIGHT, out=flat)
    ones = np.ones(trees * leaves, dtype=weights.dtype)
    return np.asarray(flat.reshape(count * classes, -1) @ ones).reshape(count, classes)


def entropy_mass(joint: np.ndarray) -> np.ndarray:
    """P(outcome) × the class's entropy given it: [classes, ...] → [...]."""
    joint = joint + TINY
    terms = joint / joint.sum(axis=0)
    np.log(terms, out=terms)
    terms *= joint
    return -terms.sum(axis=0)


def variance_mass(positions: np.ndarray, joint: np.ndarray) -> np.ndarray:
    """The same of the variance of a number, whose levels lie at `positions`."""
    total, first, second = np.tensordot(positions ** np.arange(3)[:, None], joint, 1)
    return np.asarray(second - first**2 / (total + TINY))


def fit_forest(
    covered: CoveredColumns, cases: Cases, classes: int, seed: int, effort: float = 1.0
) -> Forest:
    """Its size grows with the cases, within a limit on the work of one purchase."""
    from sklearn.ensemble import RandomForestClassifier

    scores, labels = covered.transform(cases.values), cases.labels
    repeats = len(cases) / len(cases.each_once)  # how often a case stands among the rows
    edges = bin_edges(scores, labels)
    bins = (scores[..., None] > edges).sum(axis=2)
    products = effort * PRODUCTS * max(1, len(labels) / TYPICAL_CASES) ** 0.3 * (classes / 2) ** 0.5
    components = products / ((edges.shape[1] + 1) * max(scores.shape[1], FEWEST_COLUMNS))
    per_tree = min(components / FEWEST_TREES, len(labels) / CASES_PER_COMPONENT)
    leaves = max(2, int(per_tree / classes))
    trees = max(1, min(int(components // (leaves * classes)), MAX_TREES, TREES_PER_LEAF * leaves))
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
        histogram[shares.sum(axis=0).ravel() < FEWEST_CASES * repeats] = _normalised(prior)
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
    spilled = cells.swapaxes(0, 1) @ kernel.astype(np.float32)  # [columns, cases, bins]
    return np.ascontiguousarray(spilled.transpose(1, 2, 0))


def bin_edges(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[cases, columns] → [columns, bins - 1], padded with infinity."""
    count = int(np.clip(len(labels) ** (1 / 3) / 2, FEWEST_BINS, MOST_BINS))
    edges = [_edges(c[~np.isnan(c)], labels[~np.isnan(c)], count) for c in scores.T]
    padded = np.full((len(edges), max(1, *map(len, edges))), np.inf, dtype=np.float32)
    for row, own in zip(padded, edges, strict=True):
        row[: len(own)] = own
    return padded


def _edges(column: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Near-equal counts, but with the nearest edge moved to any sharp threshold."""
    values = np.unique(column)
    if len(values) <= VALUES_PER_BIN * count:
        return (values[1:] + values[:-1]) / 2
    edges, rest = [], np.sort(column)
    for bins_left in range(count, 1, -1):  # a value that many cases share gets a bin of its own
        last = rest[max(len(rest) // bins_left - 1, 0)]
        if not len(rest := rest[rest > last]):
            break
        edges.append((last + rest[0]) / 2)
    movable, sharp = np.array(edges), _sharp_cuts(column, labels, np.array(edges))[: len(edges)]
    for cut in sharp:
        movable = np.delete(movable, np.abs(movable - cut).argmin())
    return np.unique([*movable, *sharp])


def _sharp_cuts(column: np.ndarray, labels: np.ndarray, edges: np.ndarray) -> list[float]:
    """Thresholds that part the classes within a bin, clearly more than any of `edges` could."""
    order = column.argsort(kind="stable")
    column, seen = column[order], np.eye(labels.max() + 1)[labels[order]].cumsum(axis=0)
    seen = np.vstack([np.zeros_like(seen[0]), seen])  # [cases + 1, classes]
    changes, at_edges = np.flatnonzero(np.diff(column)) + 1, column.searchsorted(edges)
    bounds = np.array([0, len(column)])
    cuts: list[float] = []
    while len(cuts) < MOST_SHARP and len(rows := np.setdiff1d(changes, bounds)):
        after = bounds.searchsorted(rows)
        left, right = seen[rows] - seen[bounds[after - 1]], seen[bounds[after]] - seen[rows]
        gains = entropy_mass((left + right).T) - entropy_mass(left.T) - entropy_mass(right.T)
        as_it_is = gains[np.isin(rows, at_edges)].max(initial=0)
        if gains.max() < SHARPER * as_it_is + np.log(len(column)):
            break
        row = rows[gains.argmax()]
        bounds = np.sort(np.append(bounds, row))
        cuts.append(float(column[row - 1] + column[row]) / 2)
    return cuts
