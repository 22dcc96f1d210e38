from dataclasses import replace

import numpy as np
import pytest

from afa.core.method import Method
from afa.methods.orders import FixedOrder
from tests.evaluation.handmade import Belief, Router, choice_of, methods, routed


def test_a_clear_gain_on_validation_wins_whatever_the_test_cases_say():
    dataset = routed()
    flipped = replace(dataset, test=replace(dataset.test, labels=1 - dataset.test.labels))
    choice = choice_of(flipped, confidence=0.99)
    assert (choice.chosen, choice.to_save().confidence) == ("stage2", 0.99)


def test_controls_cannot_win_and_a_list_wins_a_tie():
    dataset = routed()
    found = methods(dataset.schema)
    contenders = {
        "oracle": found["stage2"],
        "random": found["stage2"],
        "stage2": found["fixed_list"],
    }
    assert choice_of(dataset, contenders).chosen.endswith("_list")


def test_a_gain_within_noise_does_not_win():
    few = routed(12)
    choice = choice_of(few)
    assert choice.losses("stage2").mean() < choice.losses("fixed_list").mean()
    assert choice.chosen.endswith("_list")


def test_the_stopped_list_wins_by_what_stopping_saves():
    dataset = routed(2000)
    choice = choice_of(dataset, {"stage2": methods(dataset.schema)["fixed_list"]})
    assert (choice.losses("stopped_list") == choice.losses("fixed_list")).all()
    assert choice.chosen == "stopped_list" and choice.limits("stopped_list").stop is not None
    assert choice.limits("fixed_list").stop is None


@pytest.mark.parametrize(("penalty", "expected"), [(1, "stage1"), (1000, "stage2")])
def test_with_penalties_the_least_price_plus_penalty_wins(penalty, expected):
    dataset = routed(penalties=((0, penalty), (penalty, 0)))
    schema = dataset.schema
    contenders = {
        "stage1": Method(schema, FixedOrder([]), Belief()),
        "stage2": Method(schema, Router(adaptive=True), Belief(), confidence=0.9),
    }
    assert choice_of(dataset, contenders, confidence=0.9).adaptive == expected


def test_the_saved_policy_knows_its_training_rows_and_no_test_row():
    dataset = routed(100)
    profile = choice_of(dataset).to_save().profile
    assert profile.seen(np.vstack([dataset.train.values, dataset.validation.values])).all()
    assert not profile.seen(dataset.test.values).any()
