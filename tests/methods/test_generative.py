"""The refine stage's models against direct computation."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB

import afa
from afa.core.acquisition import Acquisition
from afa.core.method import Method
from afa.core.prices import to_units
from afa.models.tables.columns import CoveredColumns
from afa.models.tables.gaussian import fit_gaussian
from afa.models.tables.mixture import entropy_mass, fit_forest
from afa.models.tables.objectives import linear_logits, objective_of
from afa.models.training import Run
from afa.selectors.information_gain.planning import fit_lookahead
from afa.selectors.information_gain.selector import InformationGain
from afa.selectors.lists import FixedOrder
from afa.selectors.rivals import naive_bayes
from tests import toy


def fit(dataset):
    cases = dataset.train
    covered = CoveredColumns.fit(dataset.schema, cases, np.ones(dataset.schema.width))
    return fit_forest(covered, cases, 2, 0), fit_gaussian(covered, cases, dataset.schema, [])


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
        (gains,) = model.gains(start, np.arange(1), entropy_mass)
        for column, gain in zip(model.covered.columns, gains, strict=True):
            after = model.predict(state_after(dataset.schema, values, [int(column)]))
            removed = entropy_mass(model.predict(start).T) - entropy_mass(after.T)
            assert float(gain) == pytest.approx(float(removed.mean()), abs=0.015)


def test_looking_ahead_buys_xor_with_two_to_spend_and_the_decoy_with_one():
    random = np.random.default_rng(0)
    values = random.integers(2, size=(3000, 4))
    labels = values[:, 0] ^ values[:, 1]
    values[:, 2] = labels ^ (random.random(3000) < 0.3)
    dataset = toy.split(toy.plain_schema(4, 2), values, labels)
    forest, schema = fit(dataset)[0], dataset.schema
    greedy = InformationGain(schema, [forest], FixedOrder([]), 1.0)
    assert greedy.score(state_after(schema, values[:1], [])).argmax() == 2

    (run := Run()).reseed()
    ahead = fit_lookahead(schema, forest.covered, dataset.train, 300, run)
    method = Method(schema, ahead, ahead.network)
    assert (method.run(dataset.test, 1).order == 2).all()
    assert (np.sort(method.run(dataset.test, 2).order) == [0, 1]).all()
    assert toy.curve(method, dataset.test) == pytest.approx([0.7, 1], abs=0.05)


def test_a_number_is_planned_by_its_variance_and_a_long_tail_is_predicted():
    """The bulk's ranks follow x0, which so tells most of the level; x1 makes the large values."""
    x = np.random.default_rng(0).normal(size=(3000, 3))
    y = x[:, 0] + x[:, 2] / 2 + np.where(x[:, 1] > 1.5, 30 * (x[:, 1] - 1.3) ** 2, 0)
    table = pl.DataFrame(x).with_columns(y=y)
    small = toy.TINY | {"refine": {"effort": 0.5}}
    policy = afa.fit(table, "y", budget=2, method="refined", params=small, verbose=False)
    assert policy.start().next_feature().name == "column_1"
    predicted = policy.predict(table, confidence=1)["prediction"].to_numpy()
    assert predicted.max() > 2 * y[y > np.quantile(y, 0.97)].mean()


def test_naive_bayes_is_the_textbook_one():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=300)
    values = random.binomial(2, 0.3 + 0.3 * labels[:, None], (300, 3))
    dataset = toy.split(toy.plain_schema(3, 3), values, labels)
    classifier = SimpleNamespace(held_out=lambda dataset: [dataset])
    method, seen = naive_bayes.train(dataset, classifier), dataset.development
    prior = np.bincount(seen.labels) + 0.5
    reference = CategoricalNB(alpha=1 / 3, class_prior=prior / prior.sum())
    expected = reference.fit(seen.values, seen.labels).predict_proba(dataset.test.values)
    np.testing.assert_allclose(method.run(dataset.test).probabilities[:, -1], expected, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_logistic_regression_is_scikit_learns(classes):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=400)
    design = (random.normal(size=(400, 4)) + random.normal(size=(5, 4))[labels]).astype("float32")
    schema = replace(toy.plain_schema(4, 4), classes=tuple(range(classes)))
    weights = objective_of(schema).linear(design, labels, 0.03)
    expected = LogisticRegression(C=0.03).fit(design, labels).predict_proba(design)
    np.testing.assert_allclose(softmax(linear_logits(design, weights), 1), expected, atol=0.01)
