from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.metrics import sweeps as scoring
from afa.metrics.intervals import bootstrap
from afa.metrics.scores import Outcomes
from afa.metrics.sweeps import sample_cases
from tests.evaluation.handmade import Belief, methods, routed

SCHEMA = routed(1).schema


def binary_outcomes(labels, beliefs):
    probabilities = np.stack([1 - beliefs, beliefs], axis=1)[:, None]
    return Outcomes.of(SCHEMA, labels, np.zeros((len(labels), 1)), probabilities)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5)), max_size=30))
def test_auroc_equals_scikit_learns_with_ties(pairs):
    labels, levels = np.array([(0, 2), (1, 3), *pairs]).T
    score = binary_outcomes(labels, levels / 5).scores()[0]
    assert score == pytest.approx(roc_auc_score(labels, levels))


def test_auroc_interval_agrees_with_recomputing_it_on_each_resample():
    random = np.random.default_rng(0)
    labels = (random.random(400) < 0.2).astype(int)
    beliefs = 1 / (1 + np.exp(-random.normal(labels)))
    picks = random.integers(400, size=(1000, 400))
    slow = [binary_outcomes(labels[rows], beliefs[rows]).scores()[0] for rows in picks]
    fast = bootstrap(binary_outcomes(labels, beliefs).shares()[:, 0])
    assert [fast.low, fast.high] == pytest.approx(np.quantile(slow, [0.025, 0.975]), abs=0.008)


@pytest.mark.parametrize("count", [300, 80_000])
def test_interval_has_the_width_that_theory_gives(count):
    found = bootstrap(np.random.default_rng(0).normal(size=count))
    assert found.high - found.low == pytest.approx(2 * 1.96 / np.sqrt(count), rel=0.12)


def test_one_class_cannot_be_scored():
    with pytest.raises(InputError, match="no 'ill'"):
        binary_outcomes(np.zeros(3, dtype=int), np.full(3, 0.5)).scores()


@pytest.mark.parametrize("priced", [False, True])
def test_sweeps_equal_separate_runs_at_each_budget_and_confidence(priced, monkeypatch):
    monkeypatch.setattr(scoring, "VALUES_PER_SWEEP", 1)
    dataset = routed(40, priced, missing=0.2)
    method, budgets = methods(dataset.schema)["stage2"], [0, *dataset.schema.curve_budgets]
    points = [(budget, level) for budget in budgets for level in (0.8, None)]
    outcomes = scoring.outcomes_at(method, dataset.test, budgets, (0.8, None))
    for point, (budget, level) in enumerate(points):
        trace = method.stopping(level=level).run(dataset.test, budget)
        assert (outcomes.spent[:, point] == trace.spent[:, -1]).all()
        assert outcomes.beliefs[:, point] == pytest.approx(trace.probabilities[:, -1, 1], abs=1e-6)


@pytest.mark.parametrize("priced", [False, True])
def test_another_predictor_is_judged_on_the_same_purchases(priced):
    dataset = routed(40, priced, missing=0.2)
    method, budgets = methods(dataset.schema)["stage2"], dataset.schema.curve_budgets
    (sweep,) = scoring.sweeps(method, dataset.test, budgets)
    judged = sweep.judged_by(Belief(-1.0)).outcomes()
    expected = scoring.outcomes_at(replace(method, predictor=Belief(-1.0)), dataset.test, budgets)
    assert (judged.spent == expected.spent).all()
    assert judged.beliefs == pytest.approx(expected.beliefs, abs=1e-6)


def test_a_sample_keeps_a_rare_class():
    labels = (np.arange(10_000) == 77).astype(np.int64)
    sample = sample_cases(Cases(np.arange(10_000), np.zeros((10_000, 1)), labels), 50)
    assert len(sample) <= 51 and 77 in sample.ids
