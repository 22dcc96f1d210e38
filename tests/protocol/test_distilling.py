from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from afa.core.layouts import Column
from afa.core.method import Method
from afa.core.prerequisites import Requirement
from afa.core.prices import Feature
from afa.policy import Policy
from afa.selectors.flowchart import distilling
from afa.selectors.flowchart.chart import Box, Question
from afa.selectors.flowchart.distilling import protocol_of
from afa.selectors.flowchart.following import Flowchart, compare
from afa.selectors.flowchart.questions import round_cuts
from afa.stopping.rounds import AllAtOnce
from tests.evaluation.handmade import methods, routed, saved_of
from tests.protocol.worlds import listed, split, world
from tests.toy import plain_schema


def problem(rule, width=3, budget=3, count=900, values=None, **fields):
    """A policy that knows `rule`, which gives the labels from uniform values, and its data."""
    values = np.random.default_rng(0).random((count, width)) if values is None else values
    schema = replace(plain_schema(width, budget), **fields)
    policy = listed(schema, lambda known: np.eye(2)[rule(known).astype(int)])
    return policy, split(schema, values, rule(values))


def test_a_plain_rule_comes_back_in_its_own_round_numbers():
    protocol = protocol_of(*problem(lambda x: (x[:, 1] > 0.3) & (x[:, 1] <= 0.75)))
    assert protocol.chart.orders == ((1,),) and protocol.chart.size == 3
    assert protocol.chart.question.cuts == pytest.approx((0.3, 0.75))
    error = protocol.tested.figures["error"].protocol
    assert error[:2] == (0, 0) and error[2] == pytest.approx(1 - 0.025 ** (1 / 300))


def test_the_exact_solver_finds_columns_that_tell_nothing_alone(monkeypatch):
    values = (np.arange(3 * 512)[:, None] // 3 >> np.arange(9) & 1).astype(float)
    given = problem(lambda x: x[:, 0] + x[:, 1] == 1, 9, 2, values=values)
    assert protocol_of(*given).tested.figures["error"].protocol[0] == 0
    monkeypatch.setattr(distilling, "exact_chart", lambda examples, penalties, found: found)
    assert protocol_of(*given).tested.figures["error"].protocol[0] == 0.5


def test_one_round_brings_all_that_later_boxes_need():
    protocol = protocol_of(*problem(lambda x: (x[:, 0] > 0.3) & (x[:, 2] > 0.3), rounds=1))
    assert protocol.chart.orders == ((0, 2),)
    assert protocol.tested.figures["error"].protocol[0] < 0.02


def test_noise_and_tests_dearer_than_errors_are_not_bought():
    policy, data = problem(lambda x: x[:, 0] > 0.5)
    labels = (np.random.default_rng(1).random(900) < 0.2).astype(int)
    noise = split(policy.schema, np.random.default_rng(0).random((900, 3)), labels)
    assert (
        protocol_of(
            listed(policy.schema, lambda x: np.tile([0.8, 0.2], (len(x), 1))), noise
        ).chart.size
        == 1
    )
    dear = tuple(Feature(f.name, f.columns, 3) for f in policy.schema.features)
    fields = {"features": dear, "priced": True, "penalties": ((0, 2), (5, 0))}
    chart = protocol_of(*problem(lambda x: x[:, 0] > 0.5, **fields)).chart
    assert (chart.size, chart.decision) == (1, 1) and chart.cases == len(data.development)


@pytest.mark.parametrize("decision", [0, 1])
def test_a_result_that_was_never_missing_falls_back_on_the_cheaper_error(decision):
    penalties = ((0, 100), (900, 0)) if decision else ((0, 900), (100, 0))
    chart = protocol_of(*problem(lambda x: x[:, 0] > 0.5, penalties=penalties)).chart
    assert chart.size == 3
    assert chart.decide(np.full((1, 3), np.nan, dtype=np.float32)) == decision


@pytest.mark.parametrize(("lacking", "ill", "referred"), [(2, 0, 1), (24, 5, 1), (120, 0, 0)])
def test_a_missing_result_is_called_well_only_if_training_shows_that(lacking, ill, referred):
    policy, data = problem(lambda x: x[:, 0] > 0.7, penalties=((0, 800), (2000, 0)))
    data.train.values[:lacking, 0] = np.nan
    data.train.labels[:lacking] = np.arange(lacking) < ill
    chart = protocol_of(policy, data).chart
    assert (chart.otherwise.referred, chart.otherwise.decision) == (referred, referred)
    assert all(end.right == end.cases for end in chart.branches if end is not chart.otherwise)

    reader = Flowchart(policy.schema, chart)
    case = Policy(Method(policy.schema, reader, reader), "flowchart").start()
    case.observe({"x0": None})
    assert case.decision == referred and ("clinician" in case.reason) == referred


def test_a_question_that_only_chooses_the_next_test_is_asked_first():
    values = np.random.default_rng(0).random((1800, 4))
    values[:, 0] = (3 * values[:, 0]).astype(int)
    rows = np.arange(len(values))
    labels = values[rows, 1 + values[:, 0].astype(int)] > 0.6
    features = tuple(Feature(f"x{i}", (f"x{i}",), 50 if i else 1) for i in range(4))
    fields = {"features": features, "priced": True, "penalties": ((0, 800), (2000, 0))}
    schema = replace(plain_schema(4, 151), rounds=2, **fields)
    schema = replace(schema, requirements=(Requirement("x3", "x0"),))
    ends = Box(0, probabilities=(1, 0)), Box(1, probabilities=(0, 1))
    ask = partial(Box, probabilities=(0.6, 0.4))
    tests = tuple(ask(0, ((i,),), Question(i, (0.6,), (0, 1), 1), ends) for i in (1, 2, 3))
    reader = Flowchart(schema, ask(0, ((0,),), Question(0, (0.5, 1.5), (0, 1, 2), 0), tests))
    policy = Method(schema, reader, reader).stopping(rounds=AllAtOnce(schema, 2))
    assert (
        protocol_of(policy, split(schema, values, labels)).tested.figures["cost"].protocol[0] < 60
    )


def test_test_cases_only_report():
    policy, data, protocol = world(0)
    other = protocol_of(policy, replace(data, test=replace(data.test, labels=1 - data.test.labels)))
    assert other.chart == protocol.chart and other.tested != protocol.tested
    assert protocol_of(policy, replace(data, test=data.test[:0])) == replace(protocol, tested=None)


def test_a_sensitivity_target_is_aimed_at():
    data = routed(600)
    data = replace(data, schema=replace(data.schema, sensitivity=0.95, positive=1))
    aimed = protocol_of(saved_of(data), data).tested.figures
    plain = protocol_of(methods(routed(1).schema)["stage2"], routed(600)).tested.figures
    assert plain["sensitivity"].protocol[0] < 0.95 <= aimed["sensitivity"].protocol[0]
    assert aimed["specificity"].protocol[0] > 0.5


def test_a_wide_table_keeps_the_column_that_matters():
    policy, data = problem(lambda x: x[:, 97] > 0.5, width=100, budget=100, count=300)
    assert protocol_of(policy, data).chart.question.column == 97


def test_one_patients_rows_do_not_narrow_an_interval():
    policy, data = problem(lambda x: x[:, 0] > 0.5)
    rows = np.arange(30).repeat(10)
    chart, cases = (
        Box(0, ((1,),), Question(1, (0.5,), (0, 1), 0), (Box(0), Box(1))),
        data.test[rows],
    )
    alone, grouped = (
        np.ptp(compare(chart, policy, one).figures["error"].protocol)
        for one in (cases, replace(cases, groups=rows))
    )
    assert grouped > 2 * alone


def test_cuts_are_round_and_part_the_values():
    cells = np.array([-0.31, 0.0004, 0.0059, 0.0061, 7.33, 7.38, 134.2, 139, 1e20], np.float32)
    cuts = round_cuts(Column("x"), cells, np.ones(len(cells)))
    assert cuts.tolist() == pytest.approx([0, 0.005, 0.006, 5, 7.35, 100, 135, 5e19])
