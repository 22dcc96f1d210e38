"""The figures and flags of a policy that predicts a number."""

from dataclasses import astuple

import numpy as np

from afa.core.intervals import COVERAGE
from afa.evaluation.bootstrap import estimate
from afa.evaluation.outcomes import r2_shares
from afa.evaluation.validation.calibration import CalibrationBin, equal_bins
from afa.evaluation.validation.decided import Decided
from afa.evaluation.validation.intervals import Interval, Z, bounded_mean, proportion

FEWEST_FOR_INTERVALS = 5


def mean_of(values: np.ndarray) -> Interval | None:
    """By the bootstrap, since an error has no bound. Of very few cases that would flatter."""
    return Interval(*astuple(estimate(values))) if len(values) >= FEWEST_FOR_INTERVALS else None


def absolute_error(decided: Decided) -> Interval | None:
    return mean_of(np.abs(decided.decisions - decided.labels))


def number_figures(decided: Decided) -> dict[str, Interval | None]:
    numbers, truth, predicted = decided.schema.numbers, decided.labels, decided.decisions
    assert numbers is not None and decided.ends is not None
    squared = mean_of(np.square(predicted - truth))
    figures = {
        "r2": mean_of(r2_shares(truth, predicted[:, None], 1)[:, 0]) if np.ptp(truth) else None,
        "rmse": squared and Interval(*np.sqrt(astuple(squared)).tolist()),
        "mae": absolute_error(decided),
        "bias": mean_of(predicted - truth),
        "calibration_slope": _slope(predicted, truth, numbers.deviation),
        "coverage": proportion(int(decided.covered.sum()), len(decided)),
        "mean_width": mean_of(decided.ends[1] - decided.ends[0]),
        "mean_spend": bounded_mean(decided.spent, 0, decided.budget),
    }
    if not numbers.error_price:
        return figures
    cost = decided.spent + numbers.penalties(truth, predicted)
    untested = numbers.penalties(truth, np.median(truth))
    return figures | {
        "mean_cost": mean_of(cost),
        "mean_cost_untested": mean_of(untested),
        "mean_saving": mean_of(untested - cost),
    }


def _slope(predicted: np.ndarray, truth: np.ndarray, deviation: float) -> Interval | None:
    """Of the truth on the prediction, with White's standard error."""
    across, up = predicted - predicted.mean(), truth - truth.mean()
    if len(truth) < FEWEST_FOR_INTERVALS or across.std() < 1e-6 * deviation:
        return None
    slope = float(across @ up / (across @ across))
    reach = Z * float(np.linalg.norm(across * (up - slope * across)) / (across @ across))
    return Interval(slope, slope - reach, slope + reach)


def number_calibration(decided: Decided) -> list[CalibrationBin]:
    return [
        CalibrationBin(int(rows.sum()), float(decided.decisions[rows].mean()), observed)
        for rows in equal_bins(decided.decisions)
        if (observed := mean_of(decided.labels[rows]))
    ]


def number_warnings(decided: Decided, figures: dict[str, Interval | None]) -> list[str]:
    """What is off beyond doubt, and by enough to matter."""
    numbers, coverage, bias = decided.schema.numbers, figures["coverage"], figures["bias"]
    assert numbers is not None and coverage is not None
    messages = []
    if coverage.high < COVERAGE and coverage.value < COVERAGE - 0.02:
        messages.append(
            f"The 90% intervals are too narrow: they held {coverage.value:.1%} of cases."
        )
    if bias and bias.low * bias.high > 0 and abs(bias.value) > 0.1 * numbers.deviation:
        side, size = "high" if bias.value > 0 else "low", numbers.written(abs(bias.value))
        messages.append(f"The predictions are too {side}, by {size} on average.")
    return messages
