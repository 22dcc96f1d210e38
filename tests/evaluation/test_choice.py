from dataclasses import replace

import numpy as np
import pytest

from afa.core.method import Method
from afa.methods.orders import FixedOrder
from afa.policy import Policy
from afa.saved import load
from tests.evaluation.handmade import Belief, Router, choice_of, evaluate, methods, routed
from tests.evaluation.validation.samples import as_table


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


@pytest.mark.parametrize("priced", [True, False])
def test_the_saved_policy_is_the_reported_one_and_confidence_1_spends_the_budget(tmp_path, priced):
    dataset = routed(1000, priced=priced)
    reported, choice = evaluate(dataset, tmp_path).policy, choice_of(dataset)
    Policy(choice.to_save(), choice.chosen).save(tmp_path / "policy")
    policy, table = load(tmp_path / "policy"), as_table(dataset.schema, dataset.test)
    assert policy.predict(table)["spent"].mean() == pytest.approx(reported.spent.mean)
    assert reported.spent.mean < 0.7 * dataset.schema.budget
    assert (policy.predict(table, confidence=1)["spent"] == dataset.schema.budget).all()


def test_a_probability_that_rounds_to_1_does_not_stop_at_confidence_1():
    dataset = routed(50)
    certain = Method(dataset.schema, Router(adaptive=True), Belief(1e6), confidence=1.0)
    assert (certain.run(dataset.test).spent[:, -1] == dataset.schema.budget).all()
