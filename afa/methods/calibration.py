"""Temperature scaling of a method's probabilities, fitted on held-out cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from afa.core.dataset import Cases
from afa.core.losses import log_loss, softmax
from afa.core.method import Method
from afa.core.parts import Part
from afa.core.state import Predictor, State, reads_absence

# A prior on the log of the power, worth some dozens of cases, keeps small splits from swaying it.
PRIOR_PRECISION = 8.0
FLOOR = 1e-12


@dataclass(frozen=True)
class Calibrated(Part, kind="calibrated"):
    predictor: Predictor
    power: float  # the inverse of the temperature

    @property
    def reads_absence(self) -> bool:
        return reads_absence(self.predictor)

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
    return _with_predictors(method, lambda predictor: Calibrated(predictor, power))


def uncalibrated(method: Method) -> Method:
    return _with_predictors(method, lambda p: p.predictor if isinstance(p, Calibrated) else p)


def _with_predictors(method: Method, change: Callable[[Predictor], Predictor]) -> Method:
    other = method.cross_fitted
    cross_fitted = other and replace(other, predictor=change(other.predictor))
    return replace(method, predictor=change(method.predictor), cross_fitted=cross_fitted)
