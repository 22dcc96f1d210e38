"""Gaussian classes with one shrunken covariance: few parameters, for wide or small tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from afa.core.losses import softmax
from afa.core.parts import Part
from afa.core.state import State
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.forest import entropy_mass

# Where a column's next value is imagined, in standard deviations.
NODES = np.array([-2, -1, 0, 1, 2], dtype=np.float32)
SMALLEST_VARIANCE = 1e-3
# Working on this many values at a time keeps them in the processor's cache.
VALUES_PER_CHUNK = 2**16


@dataclass(frozen=True)
class Gaussian(Part, kind="gaussian_classes"):
    covered: CoveredColumns
    log_prior: np.ndarray  # [classes]
    means: np.ndarray  # [classes, columns]
    covariance: np.ndarray  # [columns, columns]

    def _conditioned(self, state: State) -> dict[str, Any]:
        """Take in each finding as one more row of each case's Cholesky factor."""
        count, rows = len(state.known), np.arange(len(state.known))
        if id(self) not in state.memory:
            state.memory[id(self)] = {
                "used": 0,
                "logits": np.tile(self.log_prior, (count, 1)),
                "means": np.tile(self.means, (count, 1, 1)),  # [cases, classes, columns]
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

    def gains(self, state: State) -> np.ndarray:
        """Each column's information on the class, given what is known: [cases, columns]."""
        memory, classes = self._conditioned(state), self.predict(state)
        offsets = memory["means"] / _spread(memory["variances"])[:, None]
        size = max(1, VALUES_PER_CHUNK // (self.means.size * len(NODES)))
        chunks = (slice(start, start + size) for start in range(0, len(classes), size))
        return np.concatenate([_information(classes[rows], offsets[rows]) for rows in chunks])


def _spread(variances: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(variances, SMALLEST_VARIANCE))


def _information(classes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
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
    return entropy_mass(prior) - entropy_mass(joint).sum(axis=0)
