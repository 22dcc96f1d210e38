"""Temperature scaling of a method's probabilities, fitted on validation cases."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afa.core.dataset import Cases
from afa.core.losses import log_loss, softmax
from afa.core.method import Method
from afa.core.parts import Part
from afa.core.state import Predictor, State

# A prior on the log of the power, worth some dozens of cases, keeps small splits from swaying it.
PRIOR_PRECISION = 8.0
FLOOR = 1e-12


@dataclass(frozen=True)
class Calibrated(Part, kind="calibrated"):
    predictor: Predictor
    power: float  # the inverse of the temperature

    def predict(self, state: State) -> np.ndarray:
        return softmax(np.log(np.maximum(self.predictor.predict(state), FLOOR)) * self.power)


def calibrate(method: Method, cases: Cases) -> Method:
    from scipy.optimize import minimize_scalar

    trace = method.on_validation().run(cases)
    reached = np.arange(trace.spent.shape[1]) <= trace.lengths[:, None]  # [cases, steps + 1]
    weights = reached / reached.sum(axis=1, keepdims=True)
    logits = np.log(np.maximum(trace.probabilities, FLOOR))

    def objective(log_power: float) -> float:
        losses = log_loss(softmax(logits * np.exp(log_power), axis=2), cases.labels)
        return float((losses * weights).sum() + PRIOR_PRECISION * log_power**2 / 2)

    best = minimize_scalar(objective, bounds=(-2.5, 1.5), method="bounded", options={"xatol": 1e-2})
    power = float(np.exp(best.x))
    cross_fitted = method.cross_fitted and Calibrated(method.cross_fitted, power)
    return replace(method, predictor=Calibrated(method.predictor, power), cross_fitted=cross_fitted)


def uncalibrated(method: Method) -> Method:
    def inner(predictor: Any) -> Any:
        return predictor.predictor if isinstance(predictor, Calibrated) else predictor

    return replace(
        method, predictor=inner(method.predictor), cross_fitted=inner(method.cross_fitted)
    )
