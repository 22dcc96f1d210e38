from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from afa.core.saved_method import SavedMethod
from afa.metrics.flags import calibration_flags
from afa.metrics.measure import (
    calibration_bins,
    calibration_slope,
    decision_curve,
    forecasts,
    measure,
)
from afa.metrics.target import check_target
from tests.evaluation.validation.samples import made_up


def values(figures):
    assert all(found.low < found.value < found.high for found in figures.values())
    return {name: found.value for name, found in figures.items()}


def against_the_rest(decided, positive):
    truth, flagged = decided.labels == positive, decided.decisions == positive
    return {
        "auroc": metrics.roc_auc_score(truth, decided.probabilities[:, positive]),
        "sensitivity": metrics.recall_score(truth, flagged),
        "specificity": metrics.recall_score(~truth, ~flagged),
        "ppv": metrics.precision_score(truth, flagged),
        "npv": metrics.precision_score(~truth, ~flagged),
        "prevalence": truth.mean(),
        "flagged": flagged.mean(),
    }


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_agree_with_scikit_learn(positive):
    decided = made_up(500, positive=positive, penalties=((1, 10), (40, 0)))
    decided = replace(decided, threshold=0.2)
    truth, stated = decided.labels == positive, decided.probabilities[:, positive]
    (_, alarms), (_, caught) = metrics.confusion_matrix(truth, decided.decisions == positive) / 500
    penalties = np.where(decided.labels, 40 * (1 - decided.decisions), 1 + 9 * decided.decisions)
    cost, untested = (penalties + decided.spent).mean(), 10 * np.mean(decided.labels == 0)
    slope = LogisticRegression(C=1e12, tol=1e-10).fit(logit(stated)[:, None], truth).coef_.item()
    expected = against_the_rest(decided, positive) | {
        "accuracy": metrics.accuracy_score(decided.labels, decided.decisions),
        "brier": metrics.brier_score_loss(truth, stated),
        "observed_to_expected": truth.sum() / stated.sum(),
        "calibration_slope": slope,
        "net_benefit": caught - alarms / 4,
        "net_benefit_everyone": truth.mean() - (~truth).mean() / 4,
        "mean_spend": decided.spent.mean(),
        "mean_cost": cost,
        "mean_cost_untested": untested,
        "mean_saving": untested - cost,
    }
    assert values(measure(decided).figures) == pytest.approx(expected, rel=1e-5)


def test_more_classes_agree_with_scikit_learn():
    decided = made_up(500, classes=4)
    found = measure(decided)
    overall = values(found.figures)
    assert overall["accuracy"] == metrics.accuracy_score(decided.labels, decided.decisions)
    squares = metrics.mean_squared_error(np.eye(4)[decided.labels], decided.probabilities)
    assert overall["brier"] == pytest.approx(4 * squares)
    assert "sensitivity" not in overall and decision_curve(decided) == []
    assert (found.confusion == metrics.confusion_matrix(decided.labels, decided.decisions)).all()
    for index in range(4):
        assert values(found.classes[str(index)]) == pytest.approx(against_the_rest(decided, index))


def test_the_curves_agree_with_scikit_learn():
    decided = made_up(500)
    stated, truth = forecasts(decided)
    observed, believed = calibration_curve(truth, stated, n_bins=10, strategy="quantile")
    bins = calibration_bins(decided)
    assert [each.observed.value for each in bins] == pytest.approx(observed)
    assert [each.stated for each in bins] == pytest.approx(believed)
    point = next(point for point in decision_curve(decided) if point.threshold == 0.25)
    (_, alarms), (_, caught) = metrics.confusion_matrix(truth, stated >= 0.25) / 500
    assert point.policy.value == pytest.approx(caught - alarms / 3)
    assert point.everyone.value == pytest.approx(truth.mean() - (~truth).mean() / 3)


def test_ten_copies_of_each_patient_tell_no_more_than_one():
    once = made_up(300, penalties=((0, 10), (40, 0)))
    patients = np.arange(3000) // 10
    repeated = measure(replace(once[patients], groups=patients))
    assert (repeated.cases, repeated.groups) == (3000, 300)
    for name, figure in measure(once).figures.items():
        found = repeated.figures[name]
        assert found.high - found.low == pytest.approx(figure.high - figure.low, rel=0.02), name


def test_separated_or_constant_probabilities_have_no_slope():
    truth = np.arange(20) < 10
    assert calibration_slope(np.where(truth, 0.9, 0.1), truth) is None
    assert calibration_slope(np.full(20, 0.3), truth) is None


def test_probabilities_that_are_too_high_or_too_extreme_are_flagged():
    decided = made_up(2000)
    assert calibration_flags(decided, measure(decided)) == []
    rarer = decided[(decided.labels == 0) | (np.arange(2000) % 3 == 0)]
    assert "too high" in calibration_flags(rarer, measure(rarer))[0].message
    squared = decided.probabilities**2
    extreme = replace(decided, probabilities=squared / squared.sum(axis=1, keepdims=True))
    assert "too extreme" in calibration_flags(extreme, measure(extreme))[0].message


@pytest.mark.parametrize(
    "caught, positives, seen, verdict",
    [
        (100, 100, 0, "met"),
        (20, 20, 0, "unclear"),
        (93, 100, 0, "unclear"),
        (85, 100, 0, "not_met"),
        (100, 100, 80, "unclear"),
        (100, 100, 100, "unclear"),
    ],
)
def test_a_target_is_judged_by_the_interval_on_new_rows(caught, positives, seen, verdict):
    rows = np.arange(positives)
    decided = made_up(positives, positive=1, sensitivity=0.95)
    decided = replace(decided, labels=np.ones_like(rows), decisions=1 * (rows < caught))
    assert (
        check_target(
            SavedMethod(decided.schema, None, None), [decided[rows >= seen]], seen, None
        ).verdict
        == verdict
    )
