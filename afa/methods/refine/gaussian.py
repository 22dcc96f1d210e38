"""Gaussian classes with one shrunken covariance: few parameters, for wide or small tables."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from afa.core.losses import softmax
from afa.core.parts import Part
from afa.core.state import State
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.forest import ALL, Rows, entropy_mass
from afa.models.tables.gates import Gate, cells_of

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
        return np.concatenate([self.cell_log_priors, priors]), np.concatenate(
            [self.cell_means, means]
        )

    def cell_gains(self) -> np.ndarray:
        """Each column's information in each cell, with nothing else known: [cells, columns]."""
        priors, means = self._by_cell
        return _information(softmax(priors), means / _spread(self.covariance.diagonal()))[:-1]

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

    def gains(self, state: State, rows: Rows = ALL) -> np.ndarray:
        """Each column's information on the class, given what is known: [rows, columns]."""
        memory, classes = self._conditioned(state), self.predict(state)[rows]
        offsets = memory["means"][rows] / _spread(memory["variances"][rows])[:, None]
        size = max(1, VALUES_PER_CHUNK // (self.means.size * len(NODES)))
        chunks = (slice(start, start + size) for start in range(0, len(classes), size))
        return np.concatenate([_information(classes[part], offsets[part]) for part in chunks])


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
