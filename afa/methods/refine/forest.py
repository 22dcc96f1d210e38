"""A mixture model whose components start as the leaves of a random forest.

Within a component the binned columns are independent, so any mask is marginalised exactly, and
what every feature would reveal comes from one matrix product. Starting from leaves spends the
components on what separates the classes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from afa.core.acquisition import State
from afa.core.parts import Part
from afa.methods.refine.columns import CoveredColumns

BINS = 7
# A purchase takes time in proportion to all components, so deeper trees are fewer.
MAX_TREES, MAX_COMPONENTS = 20, 1920
COMPONENTS_PER_TREE = 192
CASES_PER_COMPONENT = 16
EM_STEPS = 3
# A case lends this weight to each neighbouring bin of a continuous column.
SPILL = 0.5
TINY = 1e-12


@dataclass(frozen=True)
class Forest(Part, kind="forest_mixture"):
    covered: CoveredColumns
    edges: Tensor  # [columns, BINS - 1]
    log_weights: Tensor  # [classes, trees, leaves]
    histograms: Tensor  # [classes, trees * leaves, BINS, columns]

    @cached_property
    def _evidence(self) -> Tensor:
        """[columns * BINS + 1, components] log-likelihoods; the last row is no finding."""
        rows = self.histograms.log().permute(3, 2, 0, 1).flatten(2).flatten(0, 1)
        return F.pad(rows, (0, 0, 0, 1)).contiguous()

    def posterior(self, state: State) -> Tensor:
        """[cases, classes, trees * leaves]. Each tree has an equal say."""
        findings = self.covered.findings(state)
        memory = state.memory.setdefault(id(self), {"used": 0})
        if "posterior" not in memory or memory["used"] < len(findings):
            if "logits" not in memory:
                memory["logits"] = self.log_weights.repeat(len(state.known), 1, 1, 1)
            logits = memory["logits"]  # [cases, classes, trees, leaves]
            for column, score, found in findings[memory["used"] :]:
                row = column * BINS + (score[:, None] > self.edges[column]).sum(dim=1)
                row = row.where(found, len(self._evidence) - 1)
                logits += self._evidence.index_select(0, row).view_as(logits)
            top = logits.amax(dim=3, keepdim=True).amax(dim=1, keepdim=True)
            weights = (logits - top).clamp_(min=-25).exp_()
            totals = weights.sum(dim=3, keepdim=True)
            scale = 1 / (totals.sum(dim=1, keepdim=True) * logits.shape[2])
            memory.update(used=len(findings), posterior=weights.mul_(scale).flatten(2))
            memory["probabilities"] = (totals * scale).sum(dim=(2, 3))
        posterior: Tensor = memory["posterior"]
        return posterior

    def predict(self, state: State) -> Tensor:
        self.posterior(state)
        probabilities: Tensor = state.memory[id(self)]["probabilities"]
        return probabilities

    def gains(self, state: State) -> Tensor:
        """Each column's information on the class, given what is known: [cases, columns]."""
        joint = self.expect(state, self.histograms.flatten(2)).unflatten(2, (BINS, -1))
        before = entropy_mass(self.predict(state).T)
        return before[:, None] - entropy_mass(joint).sum(dim=1)

    def expect(self, state: State, table: Tensor) -> Tensor:
        """Outcomes' probabilities [classes, components, outcomes] → [classes, cases, outcomes]."""
        return torch.bmm(self.posterior(state).transpose(0, 1), table)


def entropy_mass(joint: Tensor) -> Tensor:
    """P(outcome) × the class's entropy given it: [classes, ...] → [...]."""
    joint = joint + TINY
    return -(joint * (joint / joint.sum(dim=0)).log_()).sum(dim=0)


def fit_forest(
    covered: CoveredColumns, scores: np.ndarray, labels: np.ndarray, classes: int, seed: int
) -> Forest:
    """`scores` [cases, columns] come from `covered.transform`."""
    from sklearn.ensemble import RandomForestClassifier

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
    overall = _normalised(cells.sum(dim=0) + 1e-4)
    # Fewer cases per class leave a component closer to its class's histogram.
    smoothing = max(0.3, (700 * classes / len(labels)) ** 1.5)
    log_weights, histograms = [], []
    for label in range(classes):
        own = cells[labels == label]
        prior = smoothing * _normalised(own.sum(dim=0) + 2 * overall)
        shares = F.one_hot(torch.tensor(reached[labels == label]), leaves).float()
        for step in range(EM_STEPS + 1):
            counts = (shares.flatten(1).T @ own.flatten(1)).unflatten(1, (BINS, -1))
            histogram, log_weight = _normalised(counts + prior), (shares.sum(dim=0) + 0.02).log()
            if step < EM_STEPS:
                fit = own.flatten(1) @ histogram.flatten(1).log().T
                shares = (fit.view_as(shares) + log_weight).softmax(dim=2)  # [cases, trees, leaves]
        log_weights.append(log_weight)
        histograms.append(histogram)
    return Forest(covered, torch.tensor(edges), torch.stack(log_weights), torch.stack(histograms))


def _normalised(counts: Tensor) -> Tensor:
    return counts / counts.sum(dim=-2, keepdim=True)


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


def _soft_cells(scores: np.ndarray, bins: np.ndarray) -> Tensor:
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
    return torch.einsum("ncv,cvu->nuc", torch.tensor(cells).float(), torch.tensor(kernel).float())
