from pathlib import Path

import numpy as np
import pytest

import afa
from afa.models.training import Run
from afa.selectors.own_method import fit_own
from afa.steps.classifier import train_classifier
from tests import toy
from tests.test_estimators import patients

EXAMPLE = Path(__file__).parents[1] / "examples/own_method"
TABLE, LABELS, _ = patients(240)
PRICES = {"tsh": 20, "t4": 14, "noise": 1, "ward": 2}


class Cheapest:
    def fit(self, training):
        self.rows = len(training.values)
        self.prior = training.predict(np.full_like(training.values[:1], np.nan))

    def score(self, state):
        return -state.costs


class Greedy(Cheapest):
    """Tries to help itself to money and to values."""

    def score(self, state):
        assert np.isnan(state.known[~state.mask]).all() and (state.budget <= 23).all()
        state.budget += 1000
        state.spent[:], state.mask[:], state.costs[:] = 0, False, 0
        return np.ones(state.mask.shape)


class Deciding(Cheapest):
    def predict(self, state):
        return np.tile([0.9, 0.1], (len(state.known), 1))


def fit(method):
    options = {"prices": PRICES, "budget": 23, "params": toy.TINY, "verbose": False}
    return afa.fit(TABLE.assign(state=LABELS), "state", method=method, **options)


def test_an_object_is_trained_compared_and_saved(tmp_path):
    policy = fit(method := Cheapest())
    assert policy.name == "Cheapest" and not hasattr(method, "rows")
    assert policy.predict(TABLE)["features"][1] == ["noise", "ward", "t4"]
    assert {"Cheapest", "refined", "stopped_list"} <= set(policy.curves["method"])
    policy.save(tmp_path / "policy")
    with pytest.raises(afa.InputError, match="trusted="):
        afa.load(tmp_path / "policy")
    opened = afa.load(tmp_path / "policy", trusted=f"{__name__}.Cheapest")
    assert opened.predict(TABLE).equals(policy.predict(TABLE))


def test_it_cannot_bend_the_rules():
    results = fit(Greedy()).predict(TABLE)
    assert results["spent"].max() == 23
    assert all(len(set(order)) == len(order) for order in results["features"])


def test_its_own_predictor_decides():
    assert set(fit(Deciding()).predict(TABLE)["decision"]) == {"ill"}


def test_a_name_trains_that_method_and_the_lists_alone():
    assert set(fit("stage1").curves["method"]) == {"stage1", "fixed_list", "stopped_list"}


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("gfds", "choose from .*gdfs"),
        (["refined", "oracle"], "no method 'oracle'"),
        (Cheapest, "is a class"),
        (3, "lacks"),
    ],
)
def test_what_is_no_method_is_refused(method, message):
    with pytest.raises(afa.InputError, match=message):
        fit(method)


def test_the_example_keeps_the_contract(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    afa.check_method(__import__("afa_relevance").Relevance())


class WrongShape(Cheapest):
    def score(self, state):
        return state.budget


class Unseeded(Cheapest):
    def fit(self, training):
        self.shares = np.random.default_rng().dirichlet(np.ones(training.classes))

    def predict(self, state):
        return np.tile(self.shares, (len(state.known), 1))


class ByPlace(Cheapest):
    def score(self, state):
        return np.sin(np.arange(state.mask.size)).reshape(state.mask.shape)


class ByBudget(Cheapest):
    def score(self, state):
        return np.sin(state.budget[:, None] * np.arange(state.mask.shape[1]))


class Forgetful(Cheapest):
    sign = 1

    def fit(self, training):
        self.sign = -1

    def score(self, state):
        return self.sign * state.costs.cumsum(axis=1)

    def __getstate__(self):
        return {}


class FailsOnGaps(Cheapest):
    def fit(self, training):
        self.worth = np.bincount(training.owners, training.values.mean(axis=0))

    def score(self, state):
        return self.worth + 0 * state.costs


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (WrongShape, r"not \[cases, features\]"),
        (Unseeded, "from the same rows"),
        (ByPlace, "alone otherwise than in a batch"),
        (ByBudget, "smaller budget"),
        (Forgetful, "saved and opened"),
        (FailsOnGaps, "empty cells.*gave NaN"),
    ],
)
def test_the_contract_finds_each_fault(method, message):
    with pytest.raises(afa.InputError, match=message):
        afa.check_method(method())


class KeepsTheNetwork:
    def fit(self, training):
        self.network = training.predict

    def score(self, state):
        return self.network(state.known)[:, :1] * np.ones(state.mask.shape)


def test_a_method_that_keeps_the_network_can_be_saved():
    dataset = toy.gated()
    network = train_classifier(dataset, toy.settings(toy.TINY).classifier, Run()).backbone
    own = fit_own("keeps", KeepsTheNetwork(), dataset.schema, dataset.train, network, 0).selector
    known = dataset.test.values
    np.testing.assert_array_equal(
        own.fitted.copied().held.network(known), own.fitted.held.network(known)
    )
