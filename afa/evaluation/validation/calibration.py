"""Whether stated probabilities come true as often as they say."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from afa.core.losses import SMALLEST_PROBABILITY
from afa.evaluation.validation.decided import Decided
from afa.evaluation.validation.intervals import Interval, Z, proportion

MOST_BINS = 10
CASES_PER_BIN = 20


@dataclass(frozen=True)
class CalibrationBin:
    cases: int
    stated: float
    observed: Interval


def forecasts(decided: Decided) -> tuple[np.ndarray, np.ndarray]:
    """Each case's stated probability, and whether it came true: [cases] and [cases] bool.

    It is that of the positive class; where there is none, that of the decision.
    """
    about = decided.decisions if decided.positive is None else decided.positive
    return decided.probabilities[np.arange(len(decided)), about], decided.labels == about


def equal_bins(stated: np.ndarray) -> list[np.ndarray]:
    """Each [cases] bool, and of about equal size. Equal values stay together."""
    count = int(np.clip(len(stated) // CASES_PER_BIN, 1, MOST_BINS))
    bins = np.quantile(stated, np.arange(1, count) / count).searchsorted(stated)
    return [bins == index for index in np.unique(bins)]


def calibration_bins(stated: np.ndarray, happened: np.ndarray) -> list[CalibrationBin]:
    return [
        CalibrationBin(int(rows.sum()), float(stated[rows].mean()), observed)
        for rows in equal_bins(stated)
        if (observed := proportion(happened[rows].sum(), rows.sum()))
    ]


def observed_to_expected(stated: np.ndarray, happened: np.ndarray) -> Interval | None:
    """Above 1, more came true than the probabilities said."""
    observed, expected = proportion(happened.sum(), len(happened)), float(stated.mean())
    if observed is None or expected < SMALLEST_PROBABILITY:
        return None
    return Interval(observed.value / expected, observed.low / expected, observed.high / expected)


def calibration_slope(stated: np.ndarray, happened: np.ndarray) -> Interval | None:
    """Of a logistic regression on the stated log odds. Below 1, they are too extreme."""
    odds = logit(np.clip(stated, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
    true, false = odds[happened], odds[~happened]
    if not (len(true) and len(false) and true.min() < false.max() and false.min() < true.max()):
        return None  # without overlap the best slope is infinite
    scale = odds.std()
    design = np.column_stack([np.ones(len(odds)), (odds - odds.mean()) / scale])  # [cases, 2]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = design @ weights
        total = np.logaddexp(0, fitted).sum() - fitted[happened].sum()
        return total, design.T @ (expit(fitted) - happened)

    def information(weights: np.ndarray) -> np.ndarray:
        fitted = expit(design @ weights)
        return design.T * (fitted * (1 - fitted)) @ design

    weights = minimize(loss, np.zeros(2), jac=True, hess=information, method="trust-exact").x
    slope = float(weights[1] / scale)
    reach = Z * float(np.sqrt(np.linalg.pinv(information(weights))[1, 1]) / scale)
    return Interval(slope, slope - reach, slope + reach)
