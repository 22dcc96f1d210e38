from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

from afa.metrics.intervals import (
    auroc,
    bounded_mean,
    holm,
    share,
    share_is_lower,
    unbounded_mean,
)


@pytest.mark.parametrize("hits, cases", [(0, 1), (0, 40), (7, 40), (40, 40), (9_990, 10_000)])
def test_shares_and_means_of_zeros_and_ones_get_the_exact_interval(hits, cases):
    expected = pytest.approx((hits / cases, *stats.binomtest(hits, cases).proportion_ci()))
    assert astuple(share(np.arange(cases) < hits)) == expected
    assert astuple(bounded_mean(1.0 * (np.arange(cases) < hits), 0, 1)) == expected


@pytest.mark.parametrize("cases", [2, 5, 30, 2000])
def test_a_bounded_mean_has_the_ends_that_gaffke_defines(cases):
    random = np.random.default_rng(cases)
    values = random.beta(0.3, 3, cases)
    weights = random.dirichlet(np.ones(cases + 1), 400_000 // min(cases, 100))
    low = np.quantile(weights @ np.append(values, 0), 0.025)
    high = np.quantile(weights @ np.append(values, 1), 0.975)
    found = bounded_mean(values, 0, 1)
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.05 * (high - low))


@pytest.mark.parametrize("cases, usual", [(5, 0.1), (10, 0.5), (30, 0.2), (30, 0.9)])
def test_a_bounded_mean_misses_neither_end_more_than_it_may(cases, usual):
    """Exactly, for every chance that a case is at the upper bound and not at its usual value."""
    counts, chances = np.arange(cases + 1), np.linspace(0, 1, 400)[:, None]
    samples = (np.where(np.arange(cases) < count, 1, usual) for count in counts)
    _, low, high = np.array([astuple(bounded_mean(sample, 0, 1)) for sample in samples]).T
    truth, likelihood = usual + (1 - usual) * chances, stats.binom.pmf(counts, cases, chances)
    for missed in (truth < low, truth > high + 1e-12):
        assert (likelihood * missed).sum(axis=1).max() <= 0.025


@pytest.mark.parametrize("patients, alike", [(40, 1), (40, 0.6), (100, 0)])
@pytest.mark.slow
def test_intervals_cover_the_truth_with_ten_rows_a_patient(patients, alike):
    """`alike` is the share of a row's variance that is its patient's."""
    random, groups, covered = np.random.default_rng(0), np.arange(10 * patients) // 10, []
    for _ in range(200):
        own, noise = random.normal(size=patients)[groups], random.normal(size=len(groups))
        values, ill = np.sqrt(alike) * own + np.sqrt(1 - alike) * noise, groups % 2 == 0
        found = [
            (share(values < 1, groups), stats.norm.cdf(1)),
            (bounded_mean(stats.norm.cdf(values), 0, 1, groups), 0.5),
            (unbounded_mean(values, groups), 0),
            (auroc(values + ill, ill, groups), stats.norm.cdf(np.sqrt(0.5))),
        ]
        covered.append([each.low <= truth <= each.high for each, truth in found])
    assert np.mean(covered, axis=0).min() >= 0.92 and np.mean(covered) < 0.985


def test_a_mean_covers_a_large_penalty_that_is_often_not_seen():
    random = np.random.default_rng(0)
    costs = 20 * random.random((400, 100)) + 5000 * (random.random((400, 100)) < 0.01)
    found = [bounded_mean(sample, 0, 5020) for sample in costs]
    assert np.mean([each.low <= 60 <= each.high for each in found]) >= 0.95


def test_a_mean_of_many_cases_has_the_usual_interval():
    values = np.random.default_rng(0).random(20_000)
    usual = stats.ttest_1samp(values, 0).confidence_interval()
    assert astuple(bounded_mean(values, 0, 1))[1:] == pytest.approx(usual, abs=3e-4)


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
