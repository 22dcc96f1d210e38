import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.errors import InputError
from afa.core.saved_method import SavedMethod
from afa.policy import Policy
from afa.reading.table_dataset import dataset_from_table
from afa.running.observations import encode_observation
from afa.selectors.lists import FixedOrder
from pipeline.serving.dialogue import Dialogue
from tests.evaluation.handmade import methods, routed
from tests.pipeline.serving.helpers import CHART, IDENTITY, bought, work_through


def test_free_columns_are_asked_first_and_are_no_step(policy):
    case = policy.start()
    assert case.next_feature().name == "age"
    case.observe({"age": 70})
    assert (case.next_feature().name, case.spent, bought(case)) == ("route", 0, [])
    assert case.probabilities["ill"] > 0.5


def test_the_cap_holds_to_the_cent_and_cheaper_features_still_fit(policy):
    assert bought(work_through(policy.start(12.2), CHART)) == ["route", "right"]
    assert bought(work_through(policy.start(12.19), CHART)) == ["route", "noise"]
    assert bought(work_through(policy.start(0), CHART)) == []


def test_confidence_stops_a_case_which_can_still_take_a_value(policy):
    case = work_through(policy.start(confidence=0.9), CHART)
    assert (bought(case), case.decision, case.spent) == (["route", "right"], "ill", 12.2)
    case.observe({"left": 1})
    assert case.spent == 22.2


def test_an_unavailable_feature_is_free_and_may_turn_up_later(policy):
    case = work_through(policy.start(), CHART | {"right": None, "age": None})
    assert (bought(case), case.spent) == (["route", "left", "noise"], 17.2)
    case.observe({" RIGHT ": "0,5"})
    assert (case.spent, case.decision) == (27.2, "ill")


def test_a_feature_that_was_not_suggested_counts_and_so_does_a_late_free_one(policy):
    case = policy.start()
    case.observe({"left": 1})
    case.observe({"route": None})
    before = case.probabilities["ill"]
    case.observe({"age": 80})
    assert case.probabilities["ill"] > before
    assert (bought(case), case.spent, case.next_feature().name) == (["left"], 12.1, "right")


def test_the_decision_weighs_the_penalties():
    schema = routed(1, penalties=((0, 1), (100, 0))).schema
    case = Policy(methods(schema)["stage2"], "stage2").start()
    case.observe({"route": "east", "left": -0.3})
    assert case.probabilities["ill"] < 0.2 and case.decision == "ill"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"left": 1, "rigth": 1}, "'rigth'.*'right'"),
        ({"left": "high"}, "'left'.*not a number"),
        ({"left": float("inf")}, "'left'"),
        ({"left": [1, 2]}, "one value"),
        ({"left": 1, "LEFT": 2}, "twice"),
        ({"route": "north"}, "'north'"),
        ({"noise": 1}, "'smoker'"),
        ({"age": 60}, "'age'.*known"),
        ({"left": 1, "right": 1}, "22.1.*budget.*20"),
        ([("left", 1)], "must map"),
    ],
)
def test_a_refused_observation_changes_nothing(policy, values, message):
    case = policy.start(20)
    case.observe({"age": 50})
    before = case.steps, case.next_feature(), case.affordable
    with pytest.raises(InputError, match=message):
        case.observe(values)
    assert (case.steps, case.next_feature(), case.affordable) == before


@pytest.mark.parametrize("limits", [(-1, None), (float("nan"), None), ("9", None), (1, 95), (1, 0)])
def test_bad_limits_are_refused(policy, limits):
    with pytest.raises(InputError, match=r"budget|confidence"):
        policy.start(*limits)


def test_a_higher_budget_is_refused_unless_the_policys_own_buys_everything(policy):
    assert work_through(policy.start(10**400), CHART).spent == 27.2
    counting = Policy(methods(routed(1, priced=False).schema)["stage2"], "stage2")
    with pytest.raises(InputError, match=r"budget 5.* 4"):
        counting.start(5)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2800), st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=8))
def test_whatever_is_entered_the_cap_holds_and_nothing_is_charged_twice(cents, entries):
    schema = routed(1).schema
    case = Policy(methods(schema)["stage2"], "stage2").start(cents / 100)
    for index, available in entries:
        feature = schema.features[index]
        allowed = feature in case.affordable
        try:
            case.observe({c: CHART[c] if available else None for c in feature.columns})
            assert allowed or not available
        except InputError:
            assert not allowed
    names = bought(work_through(case, CHART))
    prices = sum(f.price for f in schema.features if f.name in names)
    assert case.spent == pytest.approx(prices + 2.1 * bool({"left", "right"} & set(names)))
    assert case.spent <= cents / 100 and len(set(names)) == len(names)


def test_a_row_of_a_pandas_frame_can_be_observed(policy):
    from_row, from_dict = policy.start(), policy.start()
    from_row.observe(pd.Series(CHART))
    from_dict.observe(CHART)
    assert from_row.steps == from_dict.steps and from_row.spent == 27.2


def test_a_pair_of_numbers_and_a_loosely_spelt_name_are_read_live(tmp_path, monkeypatch):
    rows = [{"blood_pressure": f"{100 + i}/{60 + i}", "y": i % 2} for i in range(40)]
    schema = dataset_from_table(pl.DataFrame(rows), "y")[0].schema
    assert encode_observation(schema, {"Blood Pressure": "120/80"})[0].tolist() == [120, 80]

    class Even:
        def predict(self, state):
            seen.append(state.known[0].tolist())
            return np.full((1, 2), 0.5)

    seen, typed = [], iter(["120/80"])
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    Dialogue(SavedMethod(schema, FixedOrder([0]), Even()), schema.budget, IDENTITY).run()
    assert seen[-1] == [120, 80]
