"""Temperature scaling of a method's probabilities, and a number's intervals, on held-out cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import Predictor, State, reads_absence
from afa.core.stop_rules import COVERAGE, Intervals
from afa.core.tasks import Numbers, softmax
from afa.models.cross_fitting import Candidate

# A prior on the log of the power, worth some dozens of cases, keeps small splits from swaying it.
PRIOR_PRECISION = 8.0
OFFSET_PRECISION = 2.0  # for two classes, a prior standard deviation of 1 in log-odds
FLOOR = 1e-12
SAME_ERROR = 1.01
ERROR_SLOPES = (0.3, 2.0)  # a normal error has 0.8
CASES_PER_GROUP, MOST_GROUPS = 200, 6  # of like spread, each with its own reach


@dataclass(frozen=True)
class Calibrated(Part, kind="calibrated"):
    predictor: Predictor
    power: float  # the inverse of the temperature
    offsets: np.ndarray | None = None  # [classes]: intercepts, for another population

    @property
    def reads_absence(self) -> bool:
        return reads_absence(self.predictor)

    def predict(self, state: State) -> np.ndarray:
        logits = np.log(np.maximum(self.predictor.predict(state), FLOOR)) * self.power
        return softmax(logits if self.offsets is None else logits + self.offsets)


def calibrate(method: Candidate, cases: Cases) -> Candidate:
    trace = method.out_of_fold().run(cases)
    reached = np.arange(trace.spent.shape[1]) <= trace.lengths[:, None]  # [cases, steps + 1]
    weights = reached / reached.sum(axis=1, keepdims=True)
    return calibrated_on(method, trace.probabilities, weights, cases)


def calibrated_on(
    method: Candidate,
    probabilities: np.ndarray,
    weights: np.ndarray,
    cases: Cases,
    intercepts: bool = False,
) -> Candidate:
    """From its out-of-fold `probabilities` [cases, steps, classes] and `weights` [cases, steps]."""
    from scipy.optimize import minimize, minimize_scalar

    logits = np.log(np.maximum(probabilities, FLOOR))

    def objective(log_power: float, offsets: np.ndarray | float = 0.0) -> float:
        losses = method.schema.task.losses(softmax(logits * np.exp(log_power) + offsets), cases)
        prior = PRIOR_PRECISION * log_power**2 + OFFSET_PRECISION * np.square(offsets).sum()
        return float((losses * weights).sum() + prior / 2)

    best = minimize_scalar(objective, bounds=(-2.5, 1.5), method="bounded", options={"xatol": 1e-2})
    power, offsets = float(np.exp(best.x)), None
    if numbers := method.schema.numbers:  # a temperature moves the mean too, which must not suffer
        means = numbers.decide(softmax(np.stack([logits * power, logits])))
        with_it, without = (np.square(means - numbers.truth(cases)[:, None]) * weights).sum((1, 2))
        power = power if with_it <= SAME_ERROR * without else 1.0
    if intercepts:
        start = np.append(best.x, np.zeros(logits.shape[-1]))
        found = minimize(lambda x: objective(x[0], x[1:]) / len(cases), start, method="L-BFGS-B").x
        power, offsets = float(np.exp(found[0])), found[1:].astype(np.float32)
    if numbers:
        stated = softmax(logits * power + (0 if offsets is None else offsets))
        method = replace(
            method, intervals=_intervals(method.schema, numbers, stated, weights, cases)
        )
    return _with_predictors(method, lambda predictor: Calibrated(predictor, power, offsets))


def _intervals(
    schema: Schema, numbers: Numbers, probabilities: np.ndarray, weights: np.ndarray, cases: Cases
) -> Intervals:
    """From `probabilities` [cases, steps, levels] and the steps' `weights` [cases, steps]."""
    reached = weights > 0
    errors = (numbers.truth(cases)[:, None] - numbers.decide(probabilities)) / numbers.deviation
    spreads, weights = np.maximum(numbers.spread(probabilities)[reached], 1e-6), weights[reached]
    reaches, order = errors[reached] / spreads, spreads.argsort(kind="stable")
    count = int(np.clip(len(cases) // CASES_PER_GROUP, 1, MOST_GROUPS))
    cuts = weights[order].cumsum().searchsorted(len(cases) * np.arange(1, count) / count)
    # As in conformal prediction, a new case counts as one more among those of its group.
    tail = max(0.0, 1 - COVERAGE * (1 + count / len(cases))) / 2
    groups = [
        [
            np.average(spreads[rows], weights=weights[rows]),
            *np.quantile(
                reaches[rows], [tail, 1 - tail], weights=weights[rows], method="inverted_cdf"
            ),
        ]
        for rows in np.split(order, cuts)
    ]
    middles, below, above = np.array(groups).T
    line = _error_line(spreads, np.abs(errors[reached]), weights)
    return Intervals(schema, middles, below.clip(max=0), above.clip(min=0), line)


def _error_line(
    spreads: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """By least squares. The slope is bounded, as spreads that hardly vary say nothing of it."""
    spread, error = (np.average(values, weights=weights) for values in (spreads, errors))
    across = weights * (spreads - spread)
    slope = np.clip(across @ errors / max(across @ spreads, FLOOR), *ERROR_SLOPES)
    return float(error - slope * spread), float(slope)


def uncalibrated(method: Candidate) -> Candidate:
    return _with_predictors(method, lambda p: p.predictor if isinstance(p, Calibrated) else p)


def _with_predictors(method: Candidate, change: Callable[[Predictor], Predictor]) -> Candidate:
    other = method.cross_fitted
    cross_fitted = other and replace(other, predictor=change(other.predictor))
    return replace(method, predictor=change(method.predictor), cross_fitted=cross_fitted)
