"""That the methods learn what they should, on generated data."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from afa.core.acquisition import STOP
from afa.core.losses import log_loss
from afa.core.method import Method
from afa.evaluation.scoring import curve
from afa.methods.orders import OrderPolicy
from afa.methods.ranking.rankers import rank, sampling_shap
from afa.methods.ranking.sequences import first_stage_sequences
from afa.methods.ranking.stage1 import train_stage1
from afa.methods.stopping import stop_when_not_worth_it
from afa.models.classifier import train_classifier
from afa.models.training import Run
from afa.workflow import train_methods
from tests import toy
from tests.methods.conftest import settings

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
    return dataset, train_methods(dataset, QUICK, Run())


def test_adaptive_methods_beat_the_fixed_list_where_one_column_says_which_matters(gated):
    dataset, trained = gated
    scores = {name: curve(method, dataset.test)[-1] for name, method in trained.methods.items()}
    for name, margin in {"stage2": 0.08, "refined": 0.08, "gdfs": 0.03, "dime": 0.03}.items():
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
    importance = rank(few, trained.classifier, chosen, Run()).importance[:80]
    assert low <= (importance[:, 1:].argmax(axis=1) == few.train.values[:, 0]).mean() <= high


def test_sampled_attributions_sum_to_what_the_features_add(gated):
    dataset, trained = gated
    cases, backbone = dataset.test[:20], trained.classifier.backbone
    attributions = sampling_shap(dataset, trained.classifier, QUICK.rank, Run())(cases)
    trace = Method(dataset.schema, OrderPolicy([0, 1, 2, 3, 4]), backbone).run(cases, 5)
    losses = log_loss(trace.probabilities, cases.labels)
    np.testing.assert_allclose(attributions.sum(axis=1), losses[:, 0] - losses[:, -1], atol=1e-3)


@pytest.mark.parametrize("window", [0, 2])
def test_stage_1_learns_from_the_stored_steps(window):
    dataset = toy.gated(budget=3)
    tiny = settings(toy.TINY | {"sequences": {"opening": 0}})
    classifier = train_classifier(dataset, tiny.classifier, Run())
    rankings = rank(dataset, classifier, tiny.rank, Run())
    sequences = first_stage_sequences(dataset, classifier, rankings, tiny.sequences, Run())
    for steps in (sequences.train, sequences.validation):
        steps.bought[:] = steps.targets[:] = [4, 2, 3]
    method = train_stage1(
        dataset, classifier, sequences, settings({"stage1": {"window": window}}).stage1, Run()
    )
    assert (method.run(dataset.test).order == [4, 2, 3]).all()


class Xor:
    """Knows nothing until it has seen both of the first two columns."""

    def predict(self, state):
        differ = (state.known[:, 0] - state.known[:, 1]).abs().nan_to_num(0.5)
        return torch.stack([1 - differ, differ], dim=1)


@pytest.mark.parametrize(("penalty", "bought"), [(20, 2), (3, 0), (1, 0)])
def test_stopping_looks_past_a_purchase_that_is_useless_alone(penalty, bought):
    values = np.random.default_rng(0).integers(2, size=(400, 3))
    schema = replace(toy.plain_schema(3, 3), penalties=((0, penalty), (penalty, 0)))
    dataset = toy.split(schema, values, values[:, 0] ^ values[:, 1])
    method = Method(schema, OrderPolicy([0, 1, 2]), Xor())
    trace = stop_when_not_worth_it(method, dataset.train, 0).run(dataset.test)
    assert ((trace.order != STOP).sum(axis=1) == bought).all()
