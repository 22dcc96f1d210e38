"""Temperature scaling of a method's probabilities, fitted on validation cases."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from torch import Tensor

from afa.core.acquisition import Predictor, State
from afa.core.dataset import Cases
from afa.core.losses import log_loss
from afa.core.method import Method
from afa.core.parts import Part

# A prior on the log of the power, worth some dozens of cases, keeps small splits from swaying it.
PRIOR_PRECISION = 8.0
FLOOR = 1e-12


@dataclass(frozen=True)
class Calibrated(Part, kind="calibrated"):
    predictor: Predictor
    power: float  # the inverse of the temperature

    def predict(self, state: State) -> Tensor:
        return (self.predictor.predict(state).clamp(min=FLOOR).log() * self.power).softmax(dim=1)


def calibrate(method: Method, cases: Cases) -> Method:
    trace = method.run(cases)
    reached = np.arange(trace.spent.shape[1]) <= trace.lengths[:, None]  # [cases, steps + 1]
    weights = reached / reached.sum(axis=1, keepdims=True)
    logits = np.log(np.maximum(trace.probabilities, FLOOR))

    def objective(log_power: float) -> float:
        losses = log_loss(softmax(logits * np.exp(log_power), axis=2), cases.labels)
        return float((losses * weights).sum() + PRIOR_PRECISION * log_power**2 / 2)

    best = minimize_scalar(objective, bounds=(-2.5, 1.5), method="bounded", options={"xatol": 1e-2})
    return replace(method, predictor=Calibrated(method.predictor, float(np.exp(best.x))))
