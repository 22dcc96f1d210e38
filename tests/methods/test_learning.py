"""That the methods learn what they should, on generated data."""

from dataclasses import replace

import numpy as np
import pytest

from afa.choosing.candidates import stopped_list
from afa.core.prices import Feature
from afa.core.state import STOP
from afa.core.tasks import log_loss
from afa.graph import METHODS, run_steps
from afa.models.cross_fitting import Candidate
from afa.models.training import Run
from afa.selectors.lists import FixedOrder
from afa.steps.classifier import train_classifier
from afa.steps.rank import rank, sampling_shap
from afa.steps.sequences import first_stage_sequences
from afa.steps.stage1 import train_stage1
from afa.stopping.training import stop_when_not_worth_it
from tests import toy
from tests.toy import settings

pytestmark = pytest.mark.slow

BRIEF = {"tables": {"max_updates": 250}}
RIVAL = {"max_updates": 120, "learning_rate": 0.01}
QUICK = settings(
    {
        "classifier": {"width": 48, **BRIEF},
        "stage1": {"width": 32, **BRIEF},
        "stage2": BRIEF,
        "refine": BRIEF,
        "rivals": {
            "methods": ["gdfs", "dime"],
            "width": 64,
            **dict.fromkeys(["pretraining", "gdfs", "dime"], RIVAL),
        },
    }
)


@pytest.fixture(scope="module")
def gated():
    dataset = toy.gated(2500, branches=4, budget=2)
    return dataset, run_steps(dataset, QUICK, Run())


def test_adaptive_methods_beat_the_fixed_list_where_one_column_says_which_matters(gated):
    dataset, trained = gated
    scores = {
        name: toy.curve(method, dataset.test)[-1]
        for name, method in trained.items()
        if name in METHODS
    }
    margins = {"stage2": 0.08, "refined": 0.08, "student": 0.08, "gdfs": 0.03, "dime": 0.03}
    for name, margin in margins.items():
        assert scores[name] > scores["fixed_list"] + margin, scores


@pytest.mark.parametrize(
    ("ranker", "low", "high"),
    [("tree_shap", 0.8, 1), ("random", 0.1, 0.4)],
)
def test_rankers_find_the_column_that_matters(gated, ranker, low, high):
    dataset, trained = gated
    few = replace(
        dataset, train=dataset.train[:80], validation=dataset.validation[:1], test=dataset.test[:1]
    )
    chosen = QUICK.rank.model_copy(update={"tables": ranker})
    importance = rank(few, trained["classifier"], chosen, Run()).importance[:80]
    assert low <= (importance[:, 1:].argmax(axis=1) == few.train.values[:, 0]).mean() <= high


def test_sampled_attributions_sum_to_what_the_features_add(gated):
    dataset, trained = gated
    cases, backbone = dataset.test[:20], trained["classifier"].backbone
    attributions = sampling_shap(dataset, trained["classifier"], QUICK.rank, Run())(cases)
    trace = Candidate(dataset.schema, FixedOrder([0, 1, 2, 3, 4]), backbone).run(cases, 5)
    losses = log_loss(trace.probabilities, cases.labels)
    np.testing.assert_allclose(attributions.sum(axis=1), losses[:, 0] - losses[:, -1], atol=1e-3)


@pytest.mark.parametrize("window", [0, 2])
def test_stage_1_learns_from_the_stored_steps(window):
    dataset = toy.gated(budget=3)
    tiny = settings(toy.TINY | {"sequences": {"opening": 0}})
    classifier = train_classifier(dataset, tiny.classifier, Run())
    rankings = rank(dataset, classifier, tiny.rank, Run())
    sequences = first_stage_sequences(dataset, classifier, rankings, tiny.sequences, Run())
    sequences.train.bought[:] = sequences.train.targets[:] = [4, 2, 3]
    method = train_stage1(
        dataset, classifier, sequences, settings({"stage1": {"window": window}}).stage1, Run()
    )
    assert (method.run(dataset.test).order == [4, 2, 3]).all()


class Xor:
    """Knows nothing until it has seen both of the first two columns."""

    def predict(self, state):
        differ = np.nan_to_num(np.abs(state.known[:, 0] - state.known[:, 1]), nan=0.5)
        return np.stack([1 - differ, differ], axis=1)


@pytest.mark.parametrize(("penalty", "bought"), [(20, 2), (3, 0), (1, 0)])
def test_stopping_looks_past_a_purchase_that_is_useless_alone(penalty, bought):
    values = np.random.default_rng(0).integers(2, size=(400, 3))
    schema = replace(toy.plain_schema(3, 3), penalties=((0, penalty), (penalty, 0)))
    dataset = toy.split(schema, values, values[:, 0] ^ values[:, 1])
    method = Candidate(schema, FixedOrder([0, 1, 2]), Xor())
    trace = stop_when_not_worth_it(method, dataset.train, 0).run(dataset.test)
    assert ((trace.order != STOP).sum(axis=1) == bought).all()


def test_a_worthless_dear_feature_is_not_bought_when_the_cheap_one_is_missing():
    class FirstColumn:
        def predict(self, state):
            second = np.nan_to_num(0.05 + 0.9 * state.known[:, 0], nan=0.5)
            return np.stack([1 - second, second], axis=1)

    random = np.random.default_rng(0)
    values = random.integers(2, size=(600, 2)).astype(float)
    labels = values[:, 0].copy()
    values[random.random(600) < 0.3, 0] = np.nan
    features = Feature("x0", ("x0",), 1), Feature("x1", ("x1",), 40)
    schema = replace(
        toy.plain_schema(2, 41), features=features, priced=True, penalties=((0, 500), (500, 0))
    )
    dataset = toy.split(schema, values, labels)
    method = Candidate(schema, FixedOrder([0, 1]), FirstColumn())
    spent = stop_when_not_worth_it(method, dataset.train, 0).run(dataset.test).spent[:, -1]
    assert (spent == ~np.isnan(dataset.test.values[:, 0])).all()


class WeakSigns:
    def predict(self, state):
        odds = 0.18 / 0.82 * 4 ** np.nansum(2 * state.known - 1, axis=1)
        return np.stack([1 / (1 + odds), odds / (1 + odds)], axis=1)


def two_cheap_signs_and_a_dear_one():
    random = np.random.default_rng(0)
    labels = (random.random(2000) < 0.18).astype(int)
    values = (labels[:, None] ^ (random.random((2000, 3)) < 0.2)).astype(float)
    features = tuple(Feature(f"x{i}", (f"x{i}",), p) for i, p in enumerate((1.5, 1.5, 4)))
    schema = replace(
        toy.plain_schema(3, 7), features=features, priced=True, penalties=((0, 100), (100, 0))
    )
    return toy.split(schema, values, labels)


def test_a_refit_that_opens_with_another_feature_is_not_stopped_at_once():
    dataset = two_cheap_signs_and_a_dear_one()
    schema = dataset.schema
    unseen, refit = (Candidate(schema, FixedOrder(o), WeakSigns()) for o in ([0, 1, 2], [2, 0, 1]))
    method = stop_when_not_worth_it(unseen.refitted(refit), dataset.validation, 0)
    # Opening with the dear sign costs about 13 in all, and deciding at once 18.
    assert (method.run(dataset.test).lengths > 0).all()
    assert (method.out_of_fold().run(dataset.test).lengths > 0).all()


def test_the_stopped_list_follows_the_order_that_held_out_cases_judged():
    dataset = two_cheap_signs_and_a_dear_one()
    listed, unseen, refit = (
        Candidate(dataset.schema, FixedOrder(order), WeakSigns())
        for order in ([2], [0, 1, 2], [2, 0, 1])
    )
    adaptive = unseen.refitted(refit)
    stopped = stopped_list(dataset, listed, adaptive, adaptive, 0)
    assert stopped.selector.order == [0, 1, 2]
