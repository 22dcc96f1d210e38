"""The one measure: from labels, decisions, probabilities, spend and groups to figures."""

from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.privacy import FEWEST_SHOWN
from afa.core.saved_method import alerted, can_alert
from afa.core.schema import Schema
from afa.core.tasks import SMALLEST_PROBABILITY
from afa.metrics.intervals import (
    FEWEST_FOR_BOOTSTRAP,
    Groups,
    Interval,
    among,
    auroc,
    bounded_mean,
    count_groups,
    share,
    unbounded_mean,
    wald,
)
from afa.metrics.pooling import pooled
from afa.metrics.scores import r2_shares

MOST_BINS, CASES_PER_BIN = 10, 20
THRESHOLDS = np.arange(1, 100) / 100
NO_COUNTS = np.empty((0, 0), dtype=np.int64)

# By their keys in metrics.json. None where the cases do not define one.
Figures = dict[str, Interval | None]


@dataclass(frozen=True)
class Decided:
    """What a policy did with each of some labelled cases."""

    schema: Schema
    budget: float
    threshold: float | None  # for two classes: the positive one is decided from this probability
    labels: np.ndarray  # [cases]: classes or numbers, like the decisions
    decisions: np.ndarray  # [cases]
    probabilities: np.ndarray  # [cases, classes] float64
    spent: np.ndarray  # [cases]
    ends: np.ndarray | None = None  # [2, cases]: of a number's interval
    groups: Groups = None
    alerted: np.ndarray | None = None  # [cases], of a policy that can raise an alert

    @staticmethod
    def of(
        method: Method, cases: Cases, budget: float, probabilities: np.ndarray, spent: np.ndarray
    ) -> "Decided":
        """As `method` decides from these probabilities."""
        schema, probabilities = method.schema, probabilities.astype(np.float64)
        return Decided(
            schema,
            budget,
            threshold=method.threshold if schema.is_binary else None,
            labels=schema.task.truth(cases),
            decisions=method.decide(probabilities),
            probabilities=probabilities,
            spent=spent,
            ends=method.intervals.of(probabilities) if method.intervals else None,
            groups=cases.groups,
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Decided":
        return replace(
            self,
            labels=self.labels[rows],
            decisions=self.decisions[rows],
            probabilities=self.probabilities[rows],
            spent=self.spent[rows],
            ends=None if self.ends is None else self.ends[:, rows],
            groups=among(self.groups, rows),
            alerted=None if self.alerted is None else self.alerted[rows],
        )

    @property
    def group_count(self) -> int:
        return count_groups(self.groups, len(self))

    @property
    def positive(self) -> int | None:
        """The class that sensitivity is about. There is none among more than two."""
        return self.schema.positive_class if self.schema.is_binary else None

    @property
    def covered(self) -> np.ndarray:  # [cases]
        assert self.ends is not None
        return (self.ends[0] <= self.labels) & (self.labels <= self.ends[1])

    @property
    def costs(self) -> np.ndarray:  # [cases]: price plus penalty
        return self.spent + self.schema.task.penalties(self.labels, self.decisions)

    @property
    def confusion(self) -> np.ndarray:
        """Counts: [true class, decided class]."""
        if self.schema.numbers:
            return NO_COUNTS
        classes = len(self.schema.classes)
        pairs = self.labels * classes + self.decisions
        return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def run_policy(method: Method, budget: float, cases: Cases) -> Decided:
    schema, unlabelled = method.schema, Cases.unlabelled(cases.values)
    probabilities, spent = np.empty((len(cases), len(schema.classes))), np.empty(len(cases))
    alerts = np.zeros(len(cases), dtype=bool) if can_alert(method) else None
    for rows in batch_slices(schema, len(cases)):
        trace = method.run(unlabelled[rows], budget, ends_only=True)
        probabilities[rows], spent[rows] = trace.probabilities[:, -1], trace.spent[:, -1]
        if alerts is not None:
            alerts[rows] = alerted(method, np.where(trace.seen(schema), cases.values[rows], np.nan))
    return replace(Decided.of(method, cases, budget, probabilities, spent), alerted=alerts)


@dataclass(frozen=True)
class Performance:
    cases: int
    groups: int
    confusion: np.ndarray  # [true class, decided class]
    figures: Figures
    classes: dict[str, Figures]  # each against the rest; empty for two classes


def measure(decided: Decided, labelled: bool = True) -> Performance:
    """Every figure of these cases, with its 95% interval. Some need no labels."""
    schema, groups, classes = decided.schema, decided.groups, {}
    figures: Figures = {}
    if decided.positive is not None:
        figures = _against_the_rest(decided, decided.positive, labelled)
    elif not schema.numbers:
        for index, name in enumerate(schema.classes):
            classes[str(name)] = _against_the_rest(decided, index, labelled)
    if labelled:
        figures |= _number_figures(decided) if schema.numbers else _class_figures(decided)
    if schema.numbers:
        figures["mean_prediction"] = unbounded_mean(decided.decisions, groups)
    figures["mean_spend"] = bounded_mean(decided.spent, 0, decided.budget, groups)
    if labelled and schema.has_penalties:
        figures |= _cost_figures(decided)
    if decided.alerted is not None:
        figures["alerts"] = share(decided.alerted, groups)
    confusion = decided.confusion if labelled else NO_COUNTS
    return Performance(len(decided), decided.group_count, confusion, figures, classes)


def figures_of(decided: Decided) -> Figures:
    """`measure`'s figures, with each kind of error as a share of all cases."""
    figures, wrong = measure(decided).figures, decided.labels != decided.decisions
    figures["error"] = figures["mae"] if "mae" in figures else share(wrong, decided.groups)
    if decided.positive is not None:
        positive = decided.labels == decided.positive
        figures["missed"] = share(wrong & positive, decided.groups)
        figures["false_alarms"] = share(wrong & ~positive, decided.groups)
    return figures


def rates(decided: Decided, positive: int) -> dict[str, tuple[np.ndarray, Groups]]:
    """Each rate of one class against the rest: its cases' hits, and their groups."""
    true, flagged = decided.labels == positive, decided.decisions == positive
    return {
        name: (hits[rows], among(decided.groups, rows))
        for name, hits, rows in [
            ("sensitivity", flagged, true),
            ("specificity", ~flagged, ~true),
            ("ppv", true, flagged),
            ("npv", ~true, ~flagged),
            ("prevalence", true, np.ones_like(true)),
        ]
    }


def class_auroc(decided: Decided, positive: int) -> Interval | None:
    return auroc(decided.probabilities[:, positive], decided.labels == positive, decided.groups)


def absolute_error(decided: Decided) -> Interval | None:
    return unbounded_mean(np.abs(decided.decisions - decided.labels), decided.groups)


def mean_cost(schema: Schema, costs: np.ndarray, budget: float, groups: Groups) -> Interval | None:
    """Of price plus penalty [cases]. A number's error has no bound."""
    if schema.penalties is None:
        return unbounded_mean(costs, groups)
    return bounded_mean(costs, np.min(schema.penalties), np.max(schema.penalties) + budget, groups)


def _against_the_rest(decided: Decided, positive: int, labelled: bool) -> Figures:
    flagged = {"flagged": share(decided.decisions == positive, decided.groups)}
    if not labelled:
        return flagged
    shares = {name: share(*hits) for name, hits in rates(decided, positive).items()}
    return {"auroc": class_auroc(decided, positive), **shares, **flagged}


def _class_figures(decided: Decided) -> Figures:
    errors, groups = decided.probabilities.copy(), decided.groups
    errors[np.arange(len(decided)), decided.labels] -= 1
    # By custom, the score of two classes counts one of them, and that of more sums over all.
    worst = 1 if decided.schema.is_binary else 2
    stated, happened = forecasts(decided)
    observed, expected, ratio = share(happened, groups), float(stated.mean()), None
    if observed and expected >= SMALLEST_PROBABILITY:
        ratio = Interval(*(end / expected for end in astuple(observed)))
    figures = {
        "accuracy": share(decided.labels == decided.decisions, groups),
        "brier": bounded_mean((errors**2).sum(axis=1) * worst / 2, 0, worst, groups),
        "observed_to_expected": ratio,
        "calibration_slope": calibration_slope(stated, happened, groups),
    }
    if (threshold := decided.threshold) is not None:
        flagged = decided.decisions == decided.positive
        for name, rows in (("net_benefit", flagged), ("net_benefit_everyone", True)):
            figures[name] = _net_benefit(decided, rows, threshold) if 0 < threshold < 1 else None
    return figures


def _net_benefit(decided: Decided, flagged: np.ndarray | bool, threshold: float) -> Interval:
    """Cases caught, less false alarms weighed by the odds of `threshold`, per case."""
    odds = threshold / (1 - threshold)
    gains = flagged * np.where(decided.labels == decided.positive, 1, -odds)
    return bounded_mean(gains, -odds, 1, decided.groups)


def _cost_figures(decided: Decided) -> Figures:
    """Without tests, everyone gets the one decision that costs least on these cases."""
    schema, labels, budget, groups = decided.schema, decided.labels, decided.budget, decided.groups
    figures = {"mean_cost": mean_cost(schema, decided.costs, budget, groups)}
    if schema.numbers:
        untested = schema.numbers.penalties(labels, np.median(labels))
        return figures | {
            "mean_cost_untested": unbounded_mean(untested, groups),
            "mean_saving": unbounded_mean(untested - decided.costs, groups),
        }
    penalties = np.array(schema.penalties)
    untested = penalties[:, (np.bincount(labels, minlength=len(penalties)) @ penalties).argmin()]
    savings = untested[:, None] - penalties  # [true class, decided class], before any spend
    return figures | {
        "mean_cost_untested": bounded_mean(untested[labels], min(untested), max(untested), groups),
        "mean_saving": bounded_mean(
            untested[labels] - decided.costs, savings.min() - budget, savings.max(), groups
        ),
    }


def _number_figures(decided: Decided) -> Figures:
    numbers, truth, predicted = decided.schema.numbers, decided.labels, decided.decisions
    assert numbers is not None

    def mean(values: np.ndarray) -> Interval | None:
        return unbounded_mean(values, decided.groups)

    squared = mean(np.square(predicted - truth))
    return {
        "r2": mean(r2_shares(truth, predicted[:, None], 1)[:, 0]) if np.ptp(truth) else None,
        "rmse": squared and Interval(*np.sqrt(astuple(squared)).tolist()),
        "mae": absolute_error(decided),
        "bias": mean(predicted - truth),
        "calibration_slope": _number_slope(decided, numbers.deviation),
        "coverage": None if decided.ends is None else share(decided.covered, decided.groups),
        "mean_width": None if decided.ends is None else mean(decided.ends[1] - decided.ends[0]),
    }


def _number_slope(decided: Decided, deviation: float) -> Interval | None:
    """Of the truth on the prediction, with White's standard error."""
    across, up = (values - values.mean() for values in (decided.decisions, decided.labels))
    if decided.group_count < FEWEST_FOR_BOOTSTRAP or across.std() < 1e-6 * deviation:
        return None
    slope = float(across @ up / (across @ across))
    influence = across * (up - slope * across) / (across @ across)
    return wald(slope, float(np.linalg.norm(influence)), influence, decided.groups)


def forecasts(decided: Decided) -> tuple[np.ndarray, np.ndarray]:
    """Each case's stated probability, and whether it came true: [cases] and [cases] bool.

    It is that of the positive class; where there is none, that of the decision.
    """
    about = decided.decisions if decided.positive is None else decided.positive
    return decided.probabilities[np.arange(len(decided)), about], decided.labels == about


def calibration_slope(
    stated: np.ndarray, happened: np.ndarray, groups: Groups = None
) -> Interval | None:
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
    covariance = np.linalg.pinv(information(weights))[1]
    influence = design @ covariance * (happened - expit(design @ weights))
    return wald(float(weights[1] / scale), np.sqrt(covariance[1]) / scale, influence, groups)


@dataclass(frozen=True)
class CalibrationBin:
    cases: int
    stated: float
    observed: Interval


def calibration_bins(*draws: Decided) -> list[CalibrationBin]:
    """They are of about equal size, and the same in every draw. Equal values stay together."""
    numbers, patients = draws[0].schema.numbers, draws[0].groups
    pairs = [(one.decisions, one.labels) if numbers else forecasts(one) for one in draws]
    count = int(np.clip(len(draws[0]) // CASES_PER_BIN, 1, MOST_BINS))
    edges = np.quantile([stated for stated, _ in pairs], np.arange(1, count) / count)

    def one_bin(index: int, stated: np.ndarray, happened: np.ndarray) -> CalibrationBin | None:
        rows = edges.searchsorted(stated) == index
        groups, cases = among(patients, rows), int(rows.sum())
        if not cases or count_groups(groups, cases) < FEWEST_SHOWN:
            return None
        observed = (unbounded_mean if numbers else share)(happened[rows], groups)
        return CalibrationBin(cases, float(stated[rows].mean()), observed) if observed else None

    bins = (pooled([one_bin(index, *pair) for pair in pairs]) for index in range(count))
    return [found for found in bins if found]


@dataclass(frozen=True)
class CurvePoint:
    """Flagging no one has a net benefit of 0."""

    threshold: float
    policy: Interval  # flagging those whose stated probability reaches the threshold
    everyone: Interval


def decision_curve(decided: Decided) -> list[CurvePoint]:
    """Empty without a positive class."""
    if decided.positive is None:
        return []
    stated = decided.probabilities[:, decided.positive]
    return [
        CurvePoint(
            threshold,
            policy=_net_benefit(decided, stated >= threshold, threshold),
            everyone=_net_benefit(decided, True, threshold),
        )
        for threshold in THRESHOLDS.tolist()
    ]
