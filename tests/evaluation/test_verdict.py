import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from afa.choosing.candidates import stopped_list
from afa.choosing.frontier import Frontier, Limits
from afa.core.acquisition import acquire
from afa.metrics.intervals import Interval
from afa.metrics.verdict import Gap, cases_needed, judge
from afa.models.cross_fitting import Candidate
from afa.selectors.lists import FixedOrder, RandomOrder, consensus_order, departures
from tests import toy
from tests.evaluation.handmade import Belief, choice_of, evaluate, evaluator_of, methods, routed


def gap(quality, spent, width=0.004):
    return Gap(
        baseline_quality=0.8,
        baseline_spent=10,
        quality=Interval(quality, quality - width, quality + width),
        spent=Interval(spent, spent - 1, spent + 1),
    )


@pytest.mark.parametrize(
    ("equal_spend", "equal_quality", "changes", "expected"),
    [
        (gap(0.05, 0), gap(0, -5), {}, "pays"),
        (gap(0.01, 0, 0.02), gap(0, -5), {}, "pays"),
        (gap(0.05, 0), gap(0, -5), {"differs": False}, "does_not_pay"),
        (gap(0.05, 0), gap(0, -5), {"above_chance": False}, "unclear"),
        (gap(0, 0), gap(0, 0), {"differs": False, "cases": 60}, "unclear"),
        (gap(0.05, 0), gap(0, -5), {"cases": 12}, "unclear"),
        (gap(0.01, 0, 0.02), gap(0, -5, 0.02), {}, "unclear"),  # cheaper, but perhaps worse
        (gap(0, 0), gap(0, -5), {}, "does_not_pay"),  # the baseline could be as cheap
        (gap(0.05, 5), gap(0.05, 5), {}, "does_not_pay"),
        (gap(-0.05, 0), gap(-0.05, -5), {}, "does_not_pay"),
        (gap(0.05, 5), None, {}, "pays"),  # price plus penalty holds the spend
    ],
)
def test_the_rule(equal_spend, equal_quality, changes, expected):
    usual = {
        "tolerance": 0.005,
        "worthwhile": 0.01,
        "differs": True,
        "above_chance": True,
        "cases": 500,
    }
    assert judge(equal_spend, equal_quality, **usual | changes)[0] == expected


def test_halving_an_interval_takes_four_times_the_cases():
    assert cases_needed(Interval(0.02, -0.008, 0.048), 0.01, 100) == pytest.approx(400, abs=10)


def test_both_pay_where_a_cheap_column_says_which_dear_one_matters(tmp_path):
    evaluate(routed(3000), tmp_path).write_metrics(tmp_path / "metrics.json")
    verdict = json.loads((tmp_path / "metrics.json").read_text())["verdict"]
    assert verdict == {"adapting": "pays", "stopping": "pays"}


@pytest.mark.parametrize("penalties", [None, ((0, 100), (400, 0))])
def test_a_list_with_a_better_predictor_is_not_adapting(tmp_path, penalties):
    dataset = routed(penalties=penalties, missing=0.2)
    listed = methods(dataset.schema)["fixed_list"]
    contenders = {"stage2": listed, "stopped_list": replace(listed, predictor=Belief(-1.0))}
    adapting = evaluate(dataset, tmp_path, contenders).adapting
    assert adapting.equal_spend.quality.low > 0
    assert (adapting.verdict, adapting.reason) == ("does_not_pay", "same")


def test_beating_a_list_that_is_worse_than_chance_does_not_pay(tmp_path):
    dataset = routed(priced=False)
    schema = dataset.schema
    contenders = {
        "stage2": Candidate(schema, RandomOrder(0), Belief(-0.01)),
        "stopped_list": Candidate(schema, FixedOrder([0, 1, 2]), Belief(-9.0)),
    }
    assert evaluate(dataset, tmp_path, contenders).adapting.verdict != "pays"


def test_few_cases_are_unclear_and_it_says_how_many_it_would_take(tmp_path):
    dataset = routed()
    adapting = evaluate(replace(dataset, test=dataset.test[:15]), tmp_path).adapting
    assert adapting.verdict == "unclear" and adapting.cases_needed > 15


def test_one_order_is_recognised_through_missing_values():
    dataset = routed(priced=False, missing=0.6)
    schema, cases = dataset.schema, dataset.test
    trace = acquire(schema, FixedOrder([4, 1, 3, 0, 2, 5]), None, cases)
    assert consensus_order(schema, cases, trace) == [4, 1, 3, 0, 2, 5]
    assert departures(schema, cases, trace, 4) == 0
    complete = routed(priced=False).test
    assert departures(schema, complete, methods(schema)["stage2"].run(complete, 2), 2) > 0.4


def test_the_stopped_list_takes_the_better_predictor_and_moves_on_past_its_end():
    dataset = routed(priced=False, missing=0.2)
    fixed = Candidate(dataset.schema, FixedOrder([1, 2, 0]), Belief(-1.0))
    adaptive = methods(dataset.schema)["stage2"]
    stopped = stopped_list(dataset, fixed, adaptive, adaptive, 0)
    assert stopped.predictor.predictor == adaptive.predictor
    available = (~np.isnan(dataset.test.values)).sum(axis=1)
    assert (stopped.run(dataset.test).lengths == np.minimum(available, 4)).all()


def test_a_baseline_gets_the_best_mix_of_limits_at_exactly_the_same_spend():
    scores, spent = np.array([[0.5, 0.6, 0.9, 0.92]]).T, np.array([[0.0, 1, 2, 3]]).T
    frontier = Frontier([0, 1, 2, 3], [None], scores, spent, 0 * scores)
    assert frontier.best_for(1.5) == {Limits(0): 0.25, Limits(2): 0.75}
    assert frontier.best_for(2) == {Limits(2): 1} and frontier.best_for(9) == {Limits(3): 1}


def test_stopping_is_asked_about_where_cases_can_stop(tmp_path):
    strengths = np.array([3.2, 0.5, 0.5, 0.5, 0.5, 0.5])

    class Signs:
        def predict(self, state):
            second = expit(np.nan_to_num(state.known - strengths / 2) @ strengths)
            return np.stack([1 - second, second], axis=1)

    random = np.random.default_rng(0)
    labels = random.integers(2, size=20_000)
    dataset = toy.split(toy.plain_schema(6, 6), random.normal(labels[:, None] * strengths), labels)
    listed = Candidate(dataset.schema, FixedOrder(list(range(6))), Signs())
    contenders = dict.fromkeys(["stage2", "fixed_list", "stopped_list"], listed)
    choice = choice_of(dataset, contenders, quality=0.993)
    assert choice.frontier("stopped_list").levelling_off(0.005)[0].budget == 1
    assert evaluator_of(choice).stopping().verdict == "pays"
