"""The figures of one set of cases: the whole table, or a subgroup."""

from dataclasses import dataclass

import numpy as np

from afa.evaluation.validation.calibration import (
    calibration_slope,
    forecasts,
    observed_to_expected,
)
from afa.evaluation.validation.decided import Decided
from afa.evaluation.validation.intervals import Interval, auroc, bounded_mean, proportion
from afa.evaluation.validation.net_benefit import net_benefit
from afa.evaluation.validation.numbers import number_figures

# By their keys in metrics.json. None where the cases do not define one.
Figures = dict[str, Interval | None]


@dataclass(frozen=True)
class Performance:
    cases: int
    confusion: np.ndarray  # [true class, decided class]
    figures: Figures
    classes: dict[str, Figures]  # each against the rest; empty for two classes

    @staticmethod
    def of(decided: Decided) -> "Performance":
        if decided.schema.numbers:
            return Performance(len(decided), np.empty((0, 0)), number_figures(decided), {})
        confusion, classes = decided.confusion, decided.schema.classes
        figures: Figures = {}
        if decided.positive is not None:
            figures |= _against_the_rest(decided, confusion, decided.positive)
        figures["accuracy"] = proportion(confusion.trace(), len(decided))
        figures |= _probability_figures(decided) | _benefit_figures(decided)
        figures |= _money_figures(decided)
        each = {
            str(name): _against_the_rest(decided, confusion, index)
            for index, name in enumerate(classes if len(classes) > 2 else ())
        }
        return Performance(len(decided), confusion, figures, each)


def rate_counts(confusion: np.ndarray, positive: int) -> dict[str, tuple[int, int]]:
    """Each rate of one class against the rest, as its numerator and denominator."""
    cases, caught = int(confusion.sum()), int(confusion[positive, positive])
    positives, flagged = int(confusion[positive].sum()), int(confusion[:, positive].sum())
    cleared = cases - positives - flagged + caught
    return {
        "sensitivity": (caught, positives),
        "specificity": (cleared, cases - positives),
        "ppv": (caught, flagged),
        "npv": (cleared, cases - flagged),
        "prevalence": (positives, cases),
    }


def class_auroc(decided: Decided, positive: int) -> Interval | None:
    return auroc(decided.probabilities[:, positive], decided.labels == positive)


def best_untested_decision(penalties: np.ndarray, labels: np.ndarray) -> int:
    """The one decision for everyone that has the least penalty on these cases."""
    return int((np.bincount(labels, minlength=len(penalties)) @ penalties).argmin())


def _against_the_rest(decided: Decided, confusion: np.ndarray, positive: int) -> Figures:
    rates = {name: proportion(*pair) for name, pair in rate_counts(confusion, positive).items()}
    return {"auroc": class_auroc(decided, positive), **rates}


def _probability_figures(decided: Decided) -> Figures:
    classes = len(decided.schema.classes)
    errors = decided.probabilities.copy()
    errors[np.arange(len(decided)), decided.labels] -= 1
    # By custom, the score of two classes counts one of them, and that of more sums over all.
    worst = 1 if classes == 2 else 2
    stated, happened = forecasts(decided)
    return {
        "brier": bounded_mean((errors**2).sum(axis=1) * worst / 2, 0, worst),
        "observed_to_expected": observed_to_expected(stated, happened),
        "calibration_slope": calibration_slope(stated, happened),
    }


def _benefit_figures(decided: Decided) -> Figures:
    threshold = decided.threshold
    if threshold is None:
        return {}
    if not 0 < threshold < 1:
        return {"net_benefit": None, "net_benefit_everyone": None}
    flagged, positive = decided.decisions == decided.positive, decided.labels == decided.positive
    return {
        "net_benefit": net_benefit(flagged, positive, threshold),
        "net_benefit_everyone": net_benefit(np.ones_like(flagged), positive, threshold),
    }


def _money_figures(decided: Decided) -> Figures:
    figures: Figures = {"mean_spend": bounded_mean(decided.spent, 0, decided.budget)}
    if decided.schema.penalties is None:
        return figures
    penalties = np.array(decided.schema.penalties)
    cost = decided.spent + penalties[decided.labels, decided.decisions]
    untested = penalties[:, best_untested_decision(penalties, decided.labels)]  # [true class]
    savings = untested[:, None] - penalties  # [true class, decided class], before any spend
    return figures | {
        "mean_cost": bounded_mean(cost, penalties.min(), penalties.max() + decided.budget),
        "mean_cost_untested": bounded_mean(untested[decided.labels], min(untested), max(untested)),
        "mean_saving": bounded_mean(
            untested[decided.labels] - cost, savings.min() - decided.budget, savings.max()
        ),
    }
