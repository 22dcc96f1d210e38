"""A mixture model whose components start as the leaves of a random forest.

Within a component the binned columns are independent, so any mask is marginalised exactly, and
what every feature would reveal comes from one matrix product. Starting from leaves spends the
components on what separates the classes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afa.core.parts import Part
from afa.core.state import State
from afa.methods.refine.columns import CoveredColumns

TINY = 1e-12
# Under this a component's weight would soon be denormal, which CPUs multiply very slowly.
SMALLEST_WEIGHT = 1e-25
# Working on this many weights at a time keeps them in the processor's cache.
WEIGHTS_PER_CHUNK = 2**16

Rows = slice | np.ndarray
ALL = slice(None)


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

    def gains(self, state: State, rows: Rows = ALL) -> np.ndarray:
        """Each column's information on the class, given what is known: [rows, columns]."""
        classes = self.predict(state)[rows].T  # [classes, cases]
        table = self.histograms.reshape(*self.histograms.shape[:2], -1)
        joint = self.expect(state, table, rows).reshape(*classes.shape, self.bins, -1)
        return entropy_mass(classes)[:, None] - entropy_mass(joint).sum(axis=1)

    def expect(self, state: State, table: np.ndarray, rows: Rows = ALL) -> np.ndarray:
        """Outcomes' probabilities [classes, components, outcomes] → [classes, cases, outcomes]."""
        weights = self.posterior(state)[0][rows]
        return weights.reshape(*weights.shape[:2], -1).swapaxes(0, 1) @ table


def _normalise(weights: np.ndarray) -> np.ndarray:
    """Scale [cases, classes, trees, leaves] in place; returns the totals [cases, classes]."""
    leaves = np.ones(weights.shape[3], dtype=weights.dtype)
    totals = (weights.reshape(-1, len(leaves)) @ leaves).reshape(weights.shape[:3])
    scale = 1 / (totals.sum(axis=1, keepdims=True) * weights.shape[2])
    weights *= scale[..., None]
    np.maximum(weights, SMALLEST_WEIGHT, out=weights)
    return (totals * scale).sum(axis=2)


def entropy_mass(joint: np.ndarray) -> np.ndarray:
    """P(outcome) × the class's entropy given it: [classes, ...] → [...]."""
    joint = joint + TINY
    terms = joint / joint.sum(axis=0)
    np.log(terms, out=terms)
    terms *= joint
    return -terms.sum(axis=0)
