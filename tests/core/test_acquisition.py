import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.acquisition import Acquisition, acquire
from afa.core.dataset import Cases
from afa.core.layouts import Column
from afa.core.prices import Feature, to_units
from afa.core.schema import Schema
from afa.core.state import STOP
from afa.selectors.lists import FixedOrder, RandomOrder
from tests import toy


def priced(cents, groups, fees, budget):
    features = tuple(
        Feature(f"x{i}", (f"x{i}",), price / 100, group, fees[group] / 100 if group else 0)
        for i, (price, group) in enumerate(zip(cents, groups, strict=False))
    )
    columns = tuple(Column(feature.name) for feature in features)
    return Schema("y", (0, 1), features, budget / 100, True, columns=columns)


def cases_of(values):
    values = np.array(values, dtype=np.float32)
    return Cases(np.arange(len(values)), values, np.zeros(len(values), dtype=np.int64))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    cents=st.lists(st.integers(1, 300), min_size=1, max_size=7),
    groups=st.lists(st.sampled_from([None, "a", "b"]), min_size=7, max_size=7),
    fees=st.fixed_dictionaries({"a": st.integers(0, 99), "b": st.integers(0, 99)}),
    budget=st.integers(0, 1200),
    seed=st.integers(0, 99),
)
def test_spends_within_the_cap_until_nothing_fits(cents, groups, fees, budget, seed):
    schema = priced(cents, groups, fees, budget)
    missing = np.random.default_rng(seed).random((12, len(cents))) < 0.25
    trace = acquire(schema, RandomOrder(seed), None, cases_of(np.where(missing, np.nan, 0)))

    def bill(features):
        return sum(cents[f] for f in features) + sum(
            fees[group] for group in {groups[f] for f in features} if group
        )

    for order, spent, absent in zip(trace.order, trace.spent[:, -1], missing, strict=True):
        bought = order[order != STOP].tolist()
        assert len(set(bought)) == len(bought) and not absent[bought].any()
        assert round(spent * 100) == bill(bought) <= budget
        left = set(np.flatnonzero(~absent).tolist()) - set(bought)
        assert all(bill([*bought, feature]) > budget for feature in left)


def test_a_budget_is_met_to_the_cent():
    schema = priced([10, 20, 70], [None] * 3, {}, 100)
    cases, policy = cases_of([[0, 0, 0]]), FixedOrder([0, 1, 2])
    assert acquire(schema, policy, None, cases, 0.1 + 0.7 + 0.2).order.tolist() == [[0, 1, 2]]
    assert acquire(schema, policy, None, cases, 0.3).order.tolist() == [[0, 1]]
    assert acquire(schema, policy, None, cases, 0.29).order.tolist() == [[0]]


def test_goes_on_past_what_is_too_dear_or_unavailable():
    schema = priced([500, 100, 100, 100], [None] * 4, {}, 200)
    cases = cases_of([[0, 0, 0, 0], [0, np.nan, 0, 0]])
    trace = acquire(schema, FixedOrder([0, 1, 2, 3]), None, cases)
    assert trace.order.tolist() == [[1, 2], [2, 3]]


def test_a_policy_is_handed_bought_and_free_values_only():
    dataset = toy.clinic()

    class Spy:
        steps = 0

        def score(self, state):
            assert np.isnan(state.known[~state.mask[:, dataset.schema.owners]]).all()
            assert not np.isnan(state.known[:, 0]).any()
            self.steps += 1
            return np.random.default_rng(0).random(state.mask.shape)

    spy = Spy()
    acquire(dataset.schema, spy, None, dataset.test)
    assert spy.steps == 5


def one_case(schema):
    return Acquisition(
        schema, FixedOrder([0, 1]), None, np.zeros((1, 2)), np.array([to_units(2.5)])
    )


@pytest.mark.parametrize("received", [False, True])
@pytest.mark.parametrize("second", [0, 1])
def test_a_repeat_or_an_overspend_is_refused_even_before_the_result(second, received):
    acquisition = one_case(priced([100, 200], [None] * 2, {}, 250))
    acquisition.order(np.array([[0]]))
    if received:
        acquisition.receive(np.array([[0]]), np.zeros((1, 2)))
    with pytest.raises(ValueError, match="repeat, over budget"):
        acquisition.order(np.array([[second]]))


def test_an_order_shows_nothing_until_its_result_and_an_unavailable_one_is_free():
    acquisition = one_case(priced([100, 200], [None] * 2, {}, 250))
    acquisition.order(np.array([[0]]))
    assert not acquisition.state.mask.any() and acquisition.plan().features == STOP
    acquisition.receive(np.array([[0]]), np.full((1, 2), np.nan))
    assert acquisition.plan().features == 1 and acquisition.state.spent == 0
    with pytest.raises(ValueError, match="not ordered"):
        acquisition.receive(np.array([[1]]), np.zeros((1, 2)))


def test_the_runner_up_has_to_pass_the_stop_rule_too():
    class OnlyCheap:
        def restrict(self, state, scores):
            return np.where((scores.argmax(axis=1) == 0)[:, None], scores, -np.inf)

    schema, cases = priced([100, 4000], [None] * 2, {}, 5000), cases_of([[0, 0], [np.nan, 0]])
    trace = acquire(schema, FixedOrder([0, 1]), None, cases, stop_rules=[OnlyCheap()])
    assert trace.spent[:, -1].tolist() == [1, 0]
