"""Known results, rounds, reasons and unusual values, as a user meets them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from afa.batch import predict
from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.core.prerequisites import Requirement
from afa.core.training_profile import TrainingProfile
from afa.policy import Policy, method_of
from afa.reading.cells.encoding import encode_value
from afa.running.case import end_round
from afa.running.unusual import unusual_values
from afa.selectors.lists import FixedOrder
from afa.stopping import training
from afa.stopping.rounds import AllAtOnce
from afa.stopping.training import stop_when_not_worth_it
from tests.evaluation.handmade import Router, methods, routed
from tests.pictures import signposts
from tests.pipeline.serving.helpers import CHART, bought, ward_policy, work_through


def in_rounds(count, **changes):
    schema = replace(routed(1).schema, budget=40, **changes)
    return Policy(methods(schema)["stage2"].stopping(rounds=AllAtOnce(schema, count)), "stage2")


def names(features):
    return [feature.name for feature in features]


def test_known_results_are_free_and_pay_no_fee(policy):
    case = policy.start(12.1, known={"Route": "west", "left": -1, "age": 50, "noise": None})
    assert (case.spent, case.reason.price) == (0, 12.1)
    assert (bought(work_through(case, CHART)), case.spent) == (["right"], 12.1)
    with pytest.raises(InputError, match=r"'left'.*known"):
        case.observe({"left": 1})


def test_the_rest_of_a_known_panel_is_bought_and_the_known_part_stays(policy):
    case = policy.start(known={"smoker": "no"})
    with pytest.raises(InputError, match=r"'smoker'.*known"):
        case.observe({"noise": 3, "smoker": "yes"})
    case.observe({"noise": None, "smoker": "no"})
    assert case.spent == 0
    case.observe({"noise": 3})
    assert case.spent == 5


def test_a_batch_takes_columns_as_known_where_they_are_filled(policy):
    table = pl.DataFrame([CHART, CHART | {"right": None}])
    results = predict(policy, table, budget=12.2, known=["RIGHT", "noise"])
    assert results["features"].to_list() == [["route", "left"]] * 2
    assert results["decision"].to_list() == ["ill", "well"]
    with pytest.raises(InputError, match=r"'rigth'.*'right'"):
        predict(policy, table, known=["rigth"])


def test_the_price_rule_has_learned_to_stop_after_known_results():
    dataset = routed(600, penalties=((0, 100), (100, 0)))
    method = stop_when_not_worth_it(methods(dataset.schema)["stage2"], dataset.validation, 0)
    known = (np.isin(range(6), columns) for columns in ([], [0], [1, 2]))
    plain, routed_already, measured = (
        method.run(dataset.test, given=given).spent[:, -1].mean() for given in known
    )
    # Trained on empty starts alone, it spends 15.3 and 1.8.
    assert routed_already < plain + 0.5 < 13 and measured < 0.8


def test_images_have_no_known_results(policy):
    images = Policy(replace(method_of(policy), schema=signposts(20).schema), "stage2")
    with pytest.raises(InputError, match="images"):
        images.start(known={"r0c0": [0]})


def test_a_round_counts_once_it_is_complete_or_given_up():
    case = in_rounds(1).start(13)
    assert names(case.next_round()) == ["age"]
    case.observe({"age": 50})
    assert names(case.next_round()) == ["route", "left"] and case.reason.price == 12.2
    case.observe({"left": 2})
    assert (case.spent, case.probabilities["ill"], case.reason.features) == (12.1, 0.5, ("route",))
    end_round(case)
    assert case.probabilities["ill"] > 0.9 and case.stopped == "rounds"
    with pytest.raises(InputError, match=r"'route'.*round"):
        case.observe({"route": "east"})


def test_an_extra_or_a_late_result_joins_its_round():
    case = in_rounds(1).start(18, known={"age": 50})
    assert names(case.next_round()) == ["route", "left", "noise"]
    case.observe({"route": None, "left": None, "noise": 1, "smoker": "no", "right": 1})
    assert (bought(case), case.spent) == (["noise", "right"], 17.1)
    case.observe({"route": "west"})
    assert case.spent == 17.2 and case.probabilities["ill"] > 0.99


def test_a_prerequisite_takes_a_round_and_its_fee_is_paid_again():
    case = in_rounds(2, requirements=(Requirement("left", "right"),)).start(known={"age": 50})
    assert case.reason.needed_for == ("left",) and "right" in case.reason
    with pytest.raises(InputError, match=r"'left'.*'right'"):
        case.observe({"left": 1})
    assert work_through(case, CHART).spent == 29.3


def test_an_order_gives_the_figures_that_the_method_has(policy):
    class Informed(Router):
        def information(self, state):
            return np.full(state.mask.shape, np.log(2) / 4)

    plain = policy.start(known={"age": 50}).reason
    assert (plain.features, plain.price, plain.runner_up, plain.settles) == (
        ("route",),
        0.1,
        "left",
        None,
    )
    assert all(words in plain for words in ("route", "0.10", "left"))
    dataset = routed(100, penalties=((0, 100), (400, 0)))
    method = replace(methods(dataset.schema)["stage2"], selector=Informed(True))
    method = stop_when_not_worth_it(method, dataset.validation, 0)
    reason = Policy(method, "refined").start(known={"age": 50}).reason
    assert reason.settles == {"route": pytest.approx(0.25)} and "25%" in reason
    assert 0 < reason.saving < 50 and f"save {reason.saving:.2f}" in reason


@pytest.mark.parametrize(
    ("limits", "stopped", "words"),
    [
        ((None, 0.9), "decided", "90%"),
        ((12.2, None), "budget", "budget"),
        ((None, None), "unavailable", "left"),
    ],
)
def test_a_stop_says_which_it_was_and_what_moved_the_risk(policy, limits, stopped, words):
    reason = work_through(policy.start(*limits), CHART).reason
    assert (reason.stopped, reason.about, reason.threshold) == (stopped, "ill", None)
    assert words in reason and "95.3%" in reason
    assert reason.moves[1] == (("right",), (), 0.5, pytest.approx(0.953, abs=1e-3))


def test_with_penalties_a_limit_is_blamed_only_if_it_held_something_back():
    dataset = routed(400, penalties=((0, 200), (200, 0)))
    method = stop_when_not_worth_it(methods(dataset.schema)["stage2"], dataset.validation, 0)
    # The money left would buy `noise`, but it is `right` that is wanted.
    assert work_through(Policy(method, "stage2").start(6), CHART).stopped == "budget"
    assert work_through(Policy(method, "stage2").start(12.2), CHART).stopped == "decided"

    schema = replace(dataset.schema, requirements=(Requirement("right", "route"),))
    for count, stopped in ((1, "rounds"), (2, "decided")):
        planned = training.in_rounds(replace(method, schema=schema), dataset.validation, count, 0)
        assert work_through(Policy(planned, "stage2").start(), CHART).stopped == stopped


def test_a_first_test_says_that_it_picks_the_next():
    case = ward_policy().start(known={"age": 50})
    assert "picks the next test, such as left or right" in case.reason
    assert case.spent == 0 and names(case.next_round()) == ["route"]
    method = method_of(ward_policy())
    blind = Policy(replace(method, selector=Router(adaptive=False)), "stage2")
    assert "picks" not in blind.start(known={"age": 50}).reason


def test_a_list_that_got_no_result_has_not_decided():
    policy = Policy(methods(routed(1).schema)["fixed_list"], "fixed_list")
    short = replace(method_of(policy), selector=FixedOrder([0, 1]))
    case = work_through(Policy(short, "fixed_list").start(), dict.fromkeys(CHART) | {"age": 50})
    assert case.stopped == "unavailable"


@pytest.mark.parametrize(
    ("unit", "typed"),
    [("°C", "°C"), ("°C", "ºC"), ("°C", "degC"), ("mmol/L", "mmol/l"), ("1/min", "1/min")],
)
def test_a_value_may_carry_its_own_unit_and_no_other(unit, typed):
    assert encode_value(Column("x", unit=unit), f"37.5 {typed}") == 37.5
    with pytest.raises(InputError, match=unit):
        encode_value(Column("x", unit=unit), "99 °F")


def test_deciding_the_less_likely_class_names_the_threshold():
    schema = routed(1, penalties=((0, 1), (9, 0))).schema
    case = Policy(methods(schema)["stage2"], "stage2").start(12.2)
    reason = work_through(case, CHART | {"right": -0.2}).reason
    assert case.decision == "ill" and reason.probability < 0.5
    assert reason.threshold == pytest.approx(0.1) and "10%" in reason


def test_a_value_far_from_the_training_range_is_queried_and_counted(policy, caplog):
    dataset = routed(100)
    method = replace(method_of(policy), profile=TrainingProfile.of(dataset.schema, dataset.train))
    assert not method.profile.far_out(dataset.test.values).any()
    assert list(unusual_values(method, {"age": "450", "noise": 1, "route": "east"})) == ["age"]
    predict(Policy(method, "stage2"), pl.DataFrame([CHART, *[CHART | {"age": 450}] * 2]))
    assert "2, in 'age'" in caplog.text and "450" not in caplog.text
