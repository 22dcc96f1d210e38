from dataclasses import replace

import numpy as np
import pytest

from afa.choosing.choice import Choice
from afa.choosing.selection import BY_HAND
from afa.choosing.settings import EvaluateSettings
from afa.core.prices import to_units
from afa.metrics.sweeps import case_objectives
from afa.models.cross_fitting import Candidate, CrossFitted
from afa.saved import load
from afa.selectors.lists import FixedOrder, ListPerBudget
from afa.steps.select import chosen_policy, selection
from afa.stopping.rounds import AllAtOnce
from tests import toy
from tests.evaluation.handmade import (
    Belief,
    Router,
    choice_of,
    evaluate,
    evaluator_of,
    methods,
    routed,
    saved_of,
)
from tests.evaluation.validation.samples import as_table


class Sign:
    def predict(self, state):
        return self.probabilities(state.known)

    def probabilities(self, values):
        ill = (1 + np.tanh(np.nansum(values, axis=1))) / 2
        return np.column_stack([1 - ill, ill])


def twins(prices):
    """Columns that each give the class away."""
    labels = np.arange(300) % 2
    plain = toy.plain_schema(len(prices), 2)
    features = tuple(replace(f, price=p) for f, p in zip(plain.features, prices, strict=True))
    schema = replace(plain, features=features, budget=20, priced=True)
    return toy.split(schema, np.outer(2 * labels - 1, np.ones(len(prices))), labels)


def test_a_clear_gain_on_validation_wins_whatever_the_test_cases_say():
    dataset = routed()
    flipped = replace(dataset, test=replace(dataset.test, labels=1 - dataset.test.labels))
    choice = choice_of(flipped, confidence=0.99)
    assert (choice.chosen, choice.limited(choice.chosen).stop.level) == ("stage2", 0.99)


def test_controls_cannot_win_and_a_list_wins_a_tie():
    dataset = routed()
    found = methods(dataset.schema)
    contenders = {
        "oracle": found["stage2"],
        "random": found["stage2"],
        "stage2": found["fixed_list"],
    }
    assert choice_of(dataset, contenders).chosen.endswith("_list")


def test_a_cap_from_the_folds_does_not_shut_out_the_refits_dearer_feature():
    dataset = twins(prices=(8, 10))
    by_fold, refit = (ListPerBudget([[], [f]], [0, to_units(p)]) for f, p in enumerate((8, 10)))
    listed = Candidate(dataset.schema, by_fold, Sign()).refitted(
        Candidate(dataset.schema, refit, Sign())
    )
    candidates = dict.fromkeys(["fixed_list", "stopped_list"], listed)
    choice = Choice(dataset, candidates, Sign(), EvaluateSettings())
    assert choice.frontier(choice.chosen).cheapest(choice.wanted).budget < 10
    for method in (choice.limited(choice.chosen), choice.in_rounds(choice.chosen, 2)):
        assert (method.run(dataset.test).spent[:, -1] == 10).all()


def test_nor_does_it_shut_out_that_of_a_list_in_a_verdict():
    dataset = twins(prices=(8, 10, 2))

    def listed(lists, prices):
        selector = ListPerBudget([[], *lists], [0, *map(to_units, prices)])
        return Candidate(dataset.schema, selector, Sign())

    by_fold, refit = listed([[0], [0, 2]], (8, 10)), listed([[1]], (10,))
    candidates = dict.fromkeys(["fixed_list", "stopped_list"], by_fold.refitted(refit))
    candidates["stage2"] = listed([[0]], (8,))
    found = selection(Choice(dataset, candidates, Sign(), EvaluateSettings()))
    for contrast in (*found.stopping, *found.adapting):
        for method in (contrast.method, contrast.equal_quality, *contrast.equal_spend):
            assert method.run(dataset.test).lengths.all()


def test_losses_are_of_the_cases_asked_for_where_two_samples_have_one_size():
    dataset = routed(100, penalties=((0, 60), (60, 0)))
    schema, candidates = dataset.schema, methods(dataset.schema)
    for name, one in candidates.items():
        parts = CrossFitted(one.selector, one.predictor, dataset.train.ids)
        candidates[name] = Candidate(schema, one.selector, one.predictor, cross_fitted=parts)
    choice = choice_of(dataset, candidates, max_cases=50)
    for cases in (choice.validation, choice.aim.cases):
        expected = case_objectives(candidates["stage2"], cases)
        assert choice.losses("stage2", cases) == pytest.approx(expected)


@pytest.mark.parametrize(("cases", "saved"), [(12, "_list"), (60, "stage2")])
def test_an_adaptive_method_is_saved_from_a_lead_of_one_standard_error(cases, saved):
    choice = choice_of(routed(cases))
    assert choice.losses("stage2").mean() < choice.losses("fixed_list").mean()
    assert choice.chosen.endswith(saved)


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
        "stage1": Candidate(schema, FixedOrder([]), Belief()),
        "stage2": Candidate(schema, Router(adaptive=True), Belief()),
    }
    assert choice_of(dataset, contenders, confidence=0.9).adaptive == expected


def test_the_saved_policy_knows_its_training_rows_and_no_test_row():
    dataset = routed(100)
    profile = saved_of(dataset).profile
    assert profile.seen(np.vstack([dataset.train.values, dataset.validation.values])).all()
    assert not profile.seen(dataset.test.values).any()


@pytest.mark.parametrize("priced", [True, False])
def test_the_saved_policy_is_the_reported_one_and_confidence_1_spends_the_budget(tmp_path, priced):
    dataset = routed(1000, priced=priced)
    reported, choice = evaluate(dataset, tmp_path).policy, choice_of(dataset)
    chosen_policy(choice).save(tmp_path / "policy")
    policy, table = load(tmp_path / "policy"), as_table(dataset.schema, dataset.test)
    assert policy.predict(table)["spent"].mean() == pytest.approx(
        reported.figures["mean_spend"].value
    )
    assert reported.figures["mean_spend"].value < 0.7 * dataset.schema.budget
    assert (policy.predict(table, confidence=1)["spent"] == dataset.schema.budget).all()


def test_a_probability_that_rounds_to_1_does_not_stop_at_confidence_1():
    dataset = routed(50)
    certain = Candidate(dataset.schema, Router(adaptive=True), Belief(1e6)).stopping(level=1.0)
    assert (certain.run(dataset.test).spent[:, -1] == dataset.schema.budget).all()


@pytest.mark.parametrize("name", BY_HAND)
def test_what_a_ward_can_follow_by_hand_wins_if_cheaper_and_runs_as_reported(tmp_path, name):
    dataset = routed(600, penalties=((0, 60), (60, 0)), missing=0.05)
    dataset = replace(dataset, schema=replace(dataset.schema, rounds=2))
    wasteful = methods(dataset.schema)["fixed_list"].stopping(rounds=AllAtOnce(dataset.schema, 2))
    contenders = dict.fromkeys(["stage2", "fixed_list", "stopped_list"], wasteful)
    choice = choice_of(dataset, contenders, derived=[name])
    assert choice.chosen == name
    chosen_policy(choice).save(tmp_path / "policy")
    policy, table = load(tmp_path / "policy"), as_table(dataset.schema, dataset.test)
    results, reported = policy.predict(table), evaluator_of(choice).rows()[name].figures
    assert results["spent"].mean() == pytest.approx(reported["mean_spend"].value)
    assert (results["decision"] == table["state"]).mean() == reported["accuracy"].value > 0.8
    for row, chart in enumerate(table[:20].to_dicts()):
        case = policy.start()
        while features := case.next_round():
            case.observe({column: chart[column] for f in features for column in f.columns})
        assert (case.decision, case.spent) == results.select("decision", "spent").row(row)
        assert case.reason.stopped == case.stopped


def test_a_two_step_list_is_not_saved_where_one_round_is_allowed():
    dataset = routed(300, penalties=((0, 60), (60, 0)))
    dataset = replace(dataset, schema=replace(dataset.schema, rounds=1))
    wasteful = methods(dataset.schema)["fixed_list"].stopping(rounds=AllAtOnce(dataset.schema, 1))
    contenders = dict.fromkeys(["stage2", "fixed_list", "stopped_list"], wasteful)
    choice = choice_of(dataset, contenders, derived=["two_step_list"])
    assert choice.losses("two_step_list").mean() < choice.losses(choice.chosen).mean()


def test_a_flowchart_claims_nothing_from_a_missing_result_that_training_never_lacked():
    dataset = routed(600, penalties=((0, 200), (200, 0)))
    chart = choice_of(dataset, derived=["flowchart"]).limited("flowchart")
    lacking = replace(dataset.test, values=dataset.test.values * [1, np.nan, np.nan, 1, 1, 1])
    assert np.abs(chart.run(lacking).probabilities[:, -1] - 0.5).mean() < 0.1
    assert np.abs(chart.run(dataset.test).probabilities[:, -1] - 0.5).mean() > 0.3
