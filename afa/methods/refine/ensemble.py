"""The refined predictor: a network, trees and the generative models, pooled."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import softmax
from torch import Tensor

from afa.core.acquisition import Predictor, State
from afa.core.losses import log_loss
from afa.core.parts import Part
from afa.models.tables.trees import Trees

FLOOR = 1e-5
# How firmly, in cases, the weights hold to their defaults.
PRIOR_PRECISION = 80.0
SMALLEST_WEIGHT = 0.04


def log_opinions(predictors: list[Predictor], state: State) -> Tensor:
    """[cases, predictors, classes]."""
    return (torch.stack([predictor.predict(state) for predictor in predictors], 1) + FLOOR).log()


@dataclass(frozen=True)
class MaskedTrees(Part, kind="masked_trees"):
    """Trees on the known values, NaN elsewhere, and on other predictors' opinions."""

    columns: np.ndarray
    advisers: list[Predictor]
    trees: Trees

    def predict(self, state: State) -> Tensor:
        inputs = state.known[:, self.columns]
        if self.advisers:
            inputs = torch.cat([inputs, log_opinions(self.advisers, state).flatten(1)], dim=1)
        return torch.tensor(self.trees.probabilities(inputs.numpy())).float()


@dataclass(frozen=True)
class Pool(Part, kind="pool"):
    """A weighted geometric mean."""

    members: list[Predictor]
    weights: list[float]

    def predict(self, state: State) -> Tensor:
        return (torch.tensor(self.weights) @ log_opinions(self.members, state)).softmax(dim=1)


def fit_pool(
    members: list[Predictor],
    defaults: list[float],
    opinions: np.ndarray,  # [cases, steps, members, classes]: log probabilities
    step_weights: np.ndarray,  # [cases, steps], summing to 1 per case
    labels: np.ndarray,
) -> Pool:
    truth = np.eye(opinions.shape[3])[labels][:, None]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        pooled, moved = softmax(weights @ opinions, axis=2), weights - defaults
        loss = (log_loss(pooled, labels) * step_weights).sum() + PRIOR_PRECISION * moved @ moved / 2
        slope = np.einsum("nsk,nsmk->m", (pooled - truth) * step_weights[..., None], opinions)
        return loss, slope + PRIOR_PRECISION * moved

    weights = minimize(objective, defaults, jac=True, bounds=[(0, 2)] * len(members)).x
    kept = np.flatnonzero(weights >= min(SMALLEST_WEIGHT, weights.max()))
    return Pool([members[index] for index in kept], weights[kept].tolist())
