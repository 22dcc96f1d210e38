"""Gaussian classes with one shrunken covariance: few parameters, for wide or small tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from afa.core.acquisition import State
from afa.core.parts import Part
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.forest import entropy_mass

NOISE_VARIANCE = 0.02
# Where a column's next value is imagined, in standard deviations.
NODES = (-2.0, -1.0, 0.0, 1.0, 2.0)


@dataclass(frozen=True)
class Gaussian(Part, kind="gaussian_classes"):
    covered: CoveredColumns
    log_prior: Tensor  # [classes]
    means: Tensor  # [classes, columns]
    covariance: Tensor  # [columns, columns]

    def _conditioned(self, state: State) -> dict[str, Any]:
        """Take in each finding as one more row of each case's Cholesky factor."""
        count, rows = len(state.known), torch.arange(len(state.known))
        if id(self) not in state.memory:
            state.memory[id(self)] = {
                "used": 0,
                "logits": self.log_prior.repeat(count, 1),
                "means": self.means.repeat(count, 1, 1),  # [cases, classes, columns]
                "variances": self.covariance.diag().repeat(count, 1),  # [cases, columns]
                "factor": torch.empty(count, 8, len(self.covariance)),  # [cases, room, columns]
            }
        memory: dict[str, Any] = state.memory[id(self)]
        for column, score, found in self.covered.findings(state)[memory["used"] :]:
            if memory["used"] == memory["factor"].shape[1]:
                memory["factor"] = memory["factor"].repeat(1, 2, 1)
            factor = memory["factor"][:, : memory["used"]]
            weight = (found * memory["variances"][rows, column].clamp(min=1e-3).rsqrt())[:, None]
            surprise = (score[:, None] - memory["means"][rows, :, column]) * weight
            explained = torch.bmm(factor[rows, :, column][:, None], factor)[:, 0]
            row = (self.covariance[column] - explained) * weight  # [cases, columns]
            memory["factor"][:, memory["used"]] = row
            memory["logits"] -= surprise.square() / 2
            memory["means"].addcmul_(surprise[..., None], row[:, None])
            memory["variances"] -= row.square()
            memory["used"] += 1
        return memory

    def predict(self, state: State) -> Tensor:
        probabilities: Tensor = self._conditioned(state)["logits"].softmax(dim=1)
        return probabilities

    def gains(self, state: State) -> Tensor:
        """Each column's information on the class, given what is known: [cases, columns]."""
        memory = self._conditioned(state)
        prior = self.predict(state).T[..., None]  # [classes, cases, 1]
        offsets = memory["means"].transpose(0, 1) * memory["variances"].clamp(min=1e-3).rsqrt()
        offsets = offsets - (prior * offsets).sum(dim=0)  # [classes, cases, columns]
        spread = (1 + (prior * offsets.square()).sum(dim=0)).sqrt()
        values = torch.tensor(NODES)[:, None, None] * spread  # [nodes, cases, columns]
        likelihood = ((values - offsets[:, None]).square_() / -2).clamp_(min=-25).exp_()
        joint = likelihood * (prior[:, None] / likelihood.sum(dim=1, keepdim=True))
        return entropy_mass(prior) - entropy_mass(joint).sum(dim=0)


def fit_gaussian(
    covered: CoveredColumns, scores: np.ndarray, labels: np.ndarray, classes: int
) -> Gaussian:
    """`scores` [cases, columns] come from `covered.transform`."""
    from sklearn.covariance import ledoit_wolf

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
    return Gaussian(covered, *(torch.tensor(a).float() for a in (log_prior, means, covariance)))
