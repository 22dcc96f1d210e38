"""The round planner's choices, and trained methods under rounds and known results."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import expit

from afa.core.dataset import Cases
from afa.core.layouts import Column
from afa.core.method import Method
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.core.state import STOP
from afa.metrics.sweeps import outcomes_at
from afa.models.cross_fitting import Candidate
from afa.selectors.lists import FixedOrder
from afa.stopping import training
from afa.stopping.rounds import AllAtOnce
from afa.stopping.training import in_rounds
from afa.storage.parts import load_part, save_part
from tests.evaluation.handmade import methods, routed


@dataclass(frozen=True)
class Sum:
    """`a` and `twin` are one measurement; `b` and `c` are two more. It is blind to that twin."""

    def information(self, state):
        return np.tile([1.0, 0.99, 0.8, 0.7], (len(state.mask), 1))

    def score(self, state):
        return self.information(state) / state.costs

    def predict(self, state):
        a, twin, b, c = state.known.T
        second = expit(2 * np.nansum([np.fmax(a, twin), b, c], axis=0))
        return np.stack([1 - second, second], axis=1)


def one_round(features, budget):
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 3)).astype(np.float32)
    cases = Cases(np.arange(300), values[:, [0, 0, 1, 2]], (values.sum(axis=1) > 0).astype(int))
    columns = tuple(Column(feature.name) for feature in features)
    method = Candidate(Schema("y", (0, 1), features, budget, True, columns=columns), Sum(), Sum())
    order = in_rounds(method, cases, 1, 0).run(cases[:1]).order[0]
    return {features[index].name for index in order}


def test_two_features_that_say_the_same_are_not_both_ordered():
    features = tuple(Feature(name, (name,)) for name in ("a", "twin", "b", "c"))
    assert one_round(features, 3) == {"a", "b", "c"}


def test_a_fee_that_the_round_pays_anyway_makes_its_group_cheaper():
    groups = {"a": "blood", "twin": "urine", "b": "urine", "c": "blood"}
    features = tuple(Feature(name, (name,), 1, group, 5) for name, group in groups.items())
    assert one_round(features, 12) == {"a", "c"}


def test_a_second_round_goes_by_the_first_and_pays():
    dataset = routed(400, penalties=((0, 200), (200, 0)))
    method, test = methods(dataset.schema)["stage2"], dataset.test
    one, two = (in_rounds(method, dataset.validation, count, 0) for count in (1, 2))
    trace = two.run(test)
    routed_alone = (trace.order[:, 0] == 0) & (trace.step_rounds[:, 1] == 2)
    assert (routed_alone & (trace.order[:, 1] == 1 + test.values[:, 0])).mean() > 0.9
    costs = [outcomes_at(m, test, [dataset.schema.budget]).costs.mean() for m in (one, two)]
    assert costs[1] < costs[0] - 5


@dataclass(frozen=True)
class Triage:
    """The complaint says nothing of the class, and only which of the tests would tell it."""

    def worth(self, state):
        complaint = state.known[:, :1]
        tests = np.where(np.isnan(complaint), 0.2, 0.01 + 0.6 * (complaint == np.arange(3)))
        return np.column_stack([np.full(len(tests), 0.1), tests])

    def score(self, state):
        return self.worth(state) / state.costs

    def predict(self, state):
        complaint, tests = state.known[:, :1], np.nan_to_num(state.known[:, 1:])
        second = expit(3 * (tests * (complaint == np.arange(3))).sum(axis=1))
        return np.stack([1 - second, second], axis=1)


class InformedTriage(Triage):
    information = Triage.worth


@pytest.mark.parametrize("selector", [InformedTriage(), FixedOrder([0, 1, 2, 3])])
def test_a_known_result_that_only_says_which_test_matters_lowers_the_cost(selector):
    random, prices = np.random.default_rng(0), {"complaint": 2, "a": 15, "b": 45, "c": 120}
    complaint, tests = random.integers(3, size=900), random.choice([-1.5, 1.5], size=(900, 3))
    values = np.column_stack([complaint, tests]).astype(np.float32)
    cases = Cases(np.arange(900), values, 1 * (tests[np.arange(900), complaint] > 0))
    features = tuple(Feature(name, (name,), price) for name, price in prices.items())
    columns = (Column("complaint", "categorical", tuple("abc")), *map(Column, "abc"))
    schema = Schema("y", (0, 1), features, 182, True, ((0, 900), (900, 0)), columns)
    method = in_rounds(Candidate(schema, selector, Triage()), cases[:600], 2, 0)

    def cost(known):
        trace = method.run(cases[600:], given=np.isin(list(prices), known))
        return (trace.spent[:, -1] + method.expected_penalty(trace.probabilities[:, -1])).mean()

    assert max(cost([name]) for name in prices) < cost([])


def test_a_look_ahead_that_costs_more_on_held_out_cases_is_not_kept(monkeypatch):
    def idle_if_looking_ahead(trials, repeats, looks_ahead):
        return [None] * len(trials) if looks_ahead else learned(trials, repeats, looks_ahead)

    learned = training._fit_rounds
    monkeypatch.setattr(training, "_fit_rounds", idle_if_looking_ahead)
    dataset = routed(400, penalties=((0, 200), (200, 0)))
    method = in_rounds(methods(dataset.schema)["stage2"], dataset.validation, 2, 0)
    assert (method.run(dataset.test).spent[:, -1] > 0).mean() > 0.9


def test_without_prices_each_budget_gets_rounds_of_its_own(tmp_path):
    dataset = routed(200, priced=False)
    method = in_rounds(methods(dataset.schema)["stage2"], dataset.validation, 2, 0)
    save_part(method, tmp_path)
    outcomes = outcomes_at(load_part(tmp_path, dataset.schema, Method), dataset.test, [2, 3])
    for point, budget in enumerate((2, 3)):
        trace = method.run(dataset.test, budget)
        assert trace.spent[:, -1].max() == budget
        np.testing.assert_array_equal(outcomes.beliefs[:, point], trace.probabilities[:, -1, 1])
    assert outcomes.scores()[0] > 0.9


@pytest.mark.parametrize("trained", ["clinic"], indirect=True)
@pytest.mark.parametrize("name", ["stage2", "refined", "fixed_list", "exact_tree"])
def test_given_values_are_used_and_no_case_depends_on_its_batch(trained, name):
    dataset, trained_methods = trained
    method, cases = trained_methods[name], dataset.test[:40]
    given = np.random.default_rng(0).random(cases.values.shape) < 0.3
    given[:, 4] = True
    plain, informed = (method.run(cases, 0, known).probabilities for known in (None, given))
    assert np.abs(plain - informed).mean() > 0.02

    # Rounds of different lengths leave gaps in the steps of a batch.
    class FirstFew(AllAtOnce):
        def plan(self, state, choices):
            plan = super().plan(state, choices)
            kept = np.arange(plan.features.shape[1]) <= state.ids[:, None] % 3
            return replace(plan, features=np.where(kept, plan.features, STOP))

    method = method.stopping(rounds=FirstFew(dataset.schema, 3))
    together = method.run(cases, given=given)
    for row in range(6):
        alone = method.run(cases[row : row + 1], given=given[row]).padded(together.order.shape[1])
        np.testing.assert_array_equal(alone.order[0], together.order[row])
        np.testing.assert_allclose(alone.probabilities[0], together.probabilities[row], atol=1e-4)


@pytest.mark.parametrize("trained", ["clinic"], indirect=True)
def test_the_network_reads_a_value_once_whether_it_was_given_or_bought(trained):
    dataset, trained_methods = trained
    method, cases = trained_methods["stage2"].stopping(price=None), dataset.test
    half_a_panel = np.arange(dataset.schema.width) == 2
    bought, given = (method.run(cases, given=known) for known in (None, half_a_panel))
    np.testing.assert_allclose(given.probabilities[:, -1], bought.probabilities[:, -1], atol=1e-5)
