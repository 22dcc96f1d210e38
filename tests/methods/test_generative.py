"""The refine stage's models against direct computation."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from afa.core.acquisition import Acquisition
from afa.core.prices import to_units
from afa.models.tables.columns import CoveredColumns
from afa.models.tables.gaussian import fit_gaussian
from afa.models.tables.mixture import entropy_mass, fit_forest
from afa.selectors.information_gain.selector import InformationGain, PairLookahead
from afa.selectors.lists import FixedOrder
from tests import toy


def fit(dataset):
    cases = dataset.train
    covered = CoveredColumns.fit(dataset.schema, cases, np.ones(dataset.schema.width))
    rows = covered.transform(cases.values), cases.labels, 2
    return fit_forest(covered, *rows, 0), fit_gaussian(covered, *rows)


def state_after(schema, values, order):
    values = values.astype(np.float32)
    budget = np.full(len(values), to_units(schema.budget))
    acquisition = Acquisition(schema, FixedOrder(order), None, values, budget)
    while acquisition.advance(values):
        pass
    return acquisition.state


def test_gaussian_conditioning_equals_the_marginal_density():
    dataset = toy.clinic()
    _, model = fit(dataset)
    state = state_after(dataset.schema, dataset.test.values[:30], [3, 1, 2])
    scaled = model.covered.transform(state.known)
    for scores, probabilities in zip(scaled, model.predict(state), strict=True):
        seen = ~np.isnan(scores)
        covariance = model.covariance[np.ix_(seen, seen)]
        fits = [multivariate_normal(m[seen], covariance).logpdf(scores[seen]) for m in model.means]
        np.testing.assert_allclose(probabilities, softmax(model.log_prior + fits), atol=1e-4)


def test_gains_are_near_the_entropy_that_a_purchase_removes():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=4000)
    values = random.normal(size=(4000, 3)) + labels[:, None] * [1.5, 0.7, 0]
    dataset = toy.split(toy.plain_schema(3, 3), values, labels)
    for model in fit(dataset):
        start = state_after(dataset.schema, values, [])
        for column, gain in zip(model.covered.columns, model.gains(start)[0], strict=True):
            after = model.predict(state_after(dataset.schema, values, [int(column)]))
            removed = entropy_mass(model.predict(start).T) - entropy_mass(after.T)
            assert float(gain) == pytest.approx(float(removed.mean()), abs=0.015)


def test_looking_ahead_finds_xor_where_greed_takes_the_decoy():
    random = np.random.default_rng(0)
    values = random.integers(2, size=(3000, 4))
    labels = values[:, 0] ^ values[:, 1]
    values[:, 2] = labels ^ (random.random(3000) < 0.3)
    dataset = toy.split(toy.plain_schema(4, 2), values, labels)
    forest, schema = fit(dataset)[0], dataset.schema
    state = state_after(schema, values[:1], [])
    greedy = InformationGain(schema, [forest], FixedOrder([]), 1.0)
    farsighted = InformationGain(
        schema, [forest], FixedOrder([]), 1.0, PairLookahead(schema, forest)
    )
    assert greedy.score(state).argmax() == 2
    assert farsighted.score(state).argmax() in (0, 1)
