"""Fitting the weights of the pooled predictor."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from afa.core.folds import folds
from afa.core.losses import softmax
from afa.core.state import Predictor
from afa.methods.refine.ensemble import CrossFittedPool, Pool
from afa.methods.refine.rollouts import Rollouts

# How firmly, in cases, the weights hold to their defaults.
PRIOR_PRECISION = 50.0
SMALLEST_WEIGHT = 0.04
FOLDS = 3


def fit_pool(
    members: list[Predictor], stand_ins: list[Predictor], defaults: list[float], rollouts: Rollouts
) -> tuple[Pool, CrossFittedPool]:
    """`rollouts` hold the predictions of the members' `stand_ins`, for cases new to them."""
    cases = rollouts.cases
    weights = _fit_weights(defaults, rollouts, np.ones(len(cases), dtype=bool))
    kept = np.flatnonzero(weights)
    fold_of_case, by_id = folds(cases, FOLDS), cases.ids.argsort()
    by_fold = np.stack([_fit_weights(defaults, rollouts, fold_of_case != f) for f in range(FOLDS)])
    by_case = np.vstack([by_fold[fold_of_case[by_id]], weights]).astype(np.float32)
    used = np.flatnonzero(by_case.any(axis=0))
    return (
        Pool([members[index] for index in kept], weights[kept].tolist()),
        CrossFittedPool([stand_ins[index] for index in used], by_case[:, used], cases.ids[by_id]),
    )


def _fit_weights(defaults: list[float], rollouts: Rollouts, rows: np.ndarray) -> np.ndarray:
    """[members]; 0 for one that is not worth its time."""
    cases, steps = np.nonzero(rollouts.step_weights * rows[:, None])
    predictions = rollouts.predictions[cases, steps].astype(np.float64)  # [steps, members, classes]
    shares, task = rollouts.step_weights[cases, steps], rollouts.schema.task
    truth = replace(rollouts.cases, values=rollouts.cases.values[:, :0])[cases]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        pooled, moved = softmax(np.einsum("m,nmk->nk", weights, predictions)), weights - defaults
        loss = task.losses(pooled, truth) @ shares + PRIOR_PRECISION * moved @ moved / 2
        slope = np.einsum("nk,nmk->m", task.slopes(pooled, truth) * shares[:, None], predictions)
        return loss, slope + PRIOR_PRECISION * moved

    weights = minimize(objective, defaults, jac=True, bounds=[(0, 2)] * len(defaults)).x
    return np.where(weights >= min(SMALLEST_WEIGHT, weights.max()), np.maximum(weights, 1e-6), 0)
