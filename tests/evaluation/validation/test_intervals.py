from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

from afa.evaluation.validation.intervals import auroc, bounded_mean, proportion
from afa.evaluation.validation.significance import holm, share_is_lower


@pytest.mark.parametrize("hits, cases", [(0, 1), (0, 40), (7, 40), (40, 40), (9_990, 10_000)])
def test_shares_and_means_of_zeros_and_ones_get_the_exact_interval(hits, cases):
    expected = pytest.approx((hits / cases, *stats.binomtest(hits, cases).proportion_ci()))
    assert astuple(proportion(hits, cases)) == expected
    assert astuple(bounded_mean(1.0 * (np.arange(cases) < hits), 0, 1)) == expected


def test_a_mean_covers_a_large_penalty_that_is_often_not_seen():
    random = np.random.default_rng(0)
    costs = 20 * random.random((400, 100)) + 5000 * (random.random((400, 100)) < 0.01)
    found = [bounded_mean(sample, 0, 5020) for sample in costs]
    assert np.mean([each.low <= 60 <= each.high for each in found]) >= 0.95


def test_a_mean_of_many_cases_has_the_usual_interval():
    values = np.random.default_rng(0).random(20_000)
    usual = stats.ttest_1samp(values, 0).confidence_interval()
    assert astuple(bounded_mean(values, 0, 1))[1:] == pytest.approx(usual, abs=1e-4)


@pytest.mark.parametrize("positives, shift, most", [(4, 2.5, 1), (40, 2.5, 0.98), (150, 1, 0.98)])
def test_auroc_intervals_cover_the_truth(positives, shift, most):
    random, positive = np.random.default_rng(0), np.arange(300) < positives
    found = [auroc(random.normal(size=300) + shift * positive, positive) for _ in range(400)]
    truth = stats.norm.cdf(shift / np.sqrt(2))
    assert 0.92 <= np.mean([each.low <= truth <= each.high for each in found]) <= most


def test_perfect_and_constant_scores_still_have_an_interval():
    positive = np.arange(80) < 40
    perfect, constant = auroc(1.0 * positive, positive), auroc(np.zeros(80), positive)
    assert 0.9 < perfect.low < 0.99 < perfect.value == perfect.high == 1
    assert constant.low < 0.45 and constant.value == 0.5 and constant.high > 0.55


def test_the_tests_are_fishers_and_holms():
    expected = stats.fisher_exact([[3, 9], [40, 20]], alternative="less").pvalue
    assert share_is_lower(3, 12, 40, 60) == pytest.approx(expected)
    assert holm([0.04, 0.01, 0.03, 0.016]).tolist() == [False, True, False, True]
