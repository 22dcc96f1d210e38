"""What the list and the refined policy find in a table: pairs, gates and telling gaps."""

from dataclasses import replace

import numpy as np
import pytest

from afa import graph
from afa.core.dataset import Cases
from afa.metrics.sweeps import outcomes_at
from afa.models.tables.columns import absence_findings
from afa.models.training import Run
from afa.policy import Policy
from tests import toy


def train(dataset, *names, **classifier):
    settings = toy.settings(toy.TINY | {"classifier": toy.TINY["classifier"] | classifier})
    steps = [step for step in graph.steps() if step.name in ("classifier", *names)]
    return graph.run_steps(dataset, settings, Run(), steps, given={"stage2": None})


def test_the_list_finds_a_pair_that_only_works_together():
    random = np.random.default_rng(0)
    values = random.normal(size=(1500, 12))
    labels = values[:, 4] * values[:, 9] > 0
    values[:, :3] += 0.4 * labels[:, None]
    dataset = toy.split(toy.plain_schema(12, 2), values, labels)
    method = train(dataset, "fixed_list")["fixed_list"]
    assert set(method.run(dataset.test).order[0]) == {4, 9}


def test_a_gate_that_is_useless_alone_is_bought_first_on_a_small_table():
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(600, 20)), random.integers(2, size=600)
    values[:, 17] = random.integers(4, size=600)
    values[np.arange(600), values[:, 17].astype(int)] += 3 * labels - 1.5
    dataset = toy.split(toy.plain_schema(20, 2), values, labels)
    trained = train(dataset, "fixed_list", "refined")
    assert (trained["refined"].run(dataset.test).order[:, 0] == 17).all()
    refined, listed = (toy.curve(trained[n], dataset.test)[-1] for n in ("refined", "fixed_list"))
    assert refined > listed + 0.08


@pytest.fixture(scope="module")
def gappy():
    """Column 0 is mostly missing for the ill; column 1 is missing at random."""
    random = np.random.default_rng(0)
    labels = random.random(1200) < 0.3
    values = random.normal(size=(1200, 4)) + labels[:, None] * [1.0, 0.5, 0.3, 0]
    values[random.random(1200) < np.where(labels, 0.7, 0.1), 0] = np.nan
    values[random.random(1200) < 0.3, 1] = np.nan
    dataset = toy.split(toy.plain_schema(4, 2), values, labels)
    return dataset, train(dataset, "fixed_list", "refined")


def excess_risk_without_first_column(method, cases):
    lacking = cases[np.isnan(cases.values[:, 0])]
    return method.run(lacking).probabilities[:, -1, 1].mean() - lacking.labels.mean()


def test_only_the_telling_gap_is_named(gappy):
    (finding,) = absence_findings(gappy[0].schema, gappy[0].train)
    assert finding.column == 0 and finding.mainly_absence


@pytest.mark.parametrize(("rows", "absent", "classes"), [(300, 10, 4), (100, 50, 20), (60, 12, 2)])
def test_gaps_at_random_pass_for_telling_in_one_table_of_a_hundred(rows, absent, classes):
    random, schema = np.random.default_rng(0), toy.plain_schema(3, 2, classes)
    values, found = np.where(np.arange(rows)[:, None] < [absent] * 3, np.nan, 1.0), 0
    for _ in range(3000):
        cases = Cases(np.arange(rows), random.permuted(values, axis=0), np.arange(rows) % classes)
        found += bool(absence_findings(schema, cases))
    assert found <= 42  # 30 are allowed for, with a standard deviation of 5.4


def test_a_telling_gap_is_found_among_hundreds():
    random = np.random.default_rng(0)
    labels = random.integers(5, size=1000)
    chances = np.where((labels[:, None] == 0) & (np.arange(400) == 7), 0.3, 0.05)
    values = np.where(random.random(chances.shape) < chances, np.nan, 1.0)
    cases = Cases(np.arange(1000), values, labels)
    findings = absence_findings(toy.plain_schema(400, 2, classes=5), cases)
    assert [finding.column for finding in findings] == [7]


def test_repeated_visits_do_not_make_a_gap_telling():
    random, groups, schema = (
        np.random.default_rng(0),
        np.arange(40).repeat(50),
        toy.plain_schema(5, 2),
    )
    by_row, by_patient = 0, 0
    for _ in range(30):
        values = np.where(random.random((40, 5)) < 0.5, np.nan, 1.0)[groups]
        cases = Cases(np.arange(2000), values, random.integers(2, size=40)[groups])
        by_row += bool(absence_findings(schema, cases))
        by_patient += bool(absence_findings(schema, replace(cases, groups=groups)))
    assert by_patient <= 2 and by_row >= 25


@pytest.mark.parametrize("name", ["fixed_list", "refined"])
def test_an_unavailable_feature_moves_the_risk_unless_that_is_turned_off(gappy, name):
    dataset, trained = gappy
    blind = train(dataset, *{"fixed_list", name}, absence=False)[name]
    assert abs(excess_risk_without_first_column(trained[name], dataset.test)) < 0.1
    assert excess_risk_without_first_column(blind, dataset.test) < -0.25


def test_absence_is_read_alike_live_in_a_batch_and_along_the_curve(gappy):
    dataset, trained = gappy
    method, cases = trained["refined"], dataset.test[:40]
    along = outcomes_at(method, cases, [1, 2]).beliefs
    for budget in (1, 2):
        batch = method.run(cases, budget).probabilities[:, -1, 1]
        np.testing.assert_allclose(along[:, budget - 1], batch, atol=1e-5)
    for values, expected in zip(cases.values[:12].tolist(), batch, strict=False):
        case = Policy(method, "refined").start()
        while feature := case.next_feature():
            value = values[int(feature.name[1:])]
            case.observe({feature.name: None if np.isnan(value) else value})
        assert case.probabilities[1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["fixed_list", "refined"])
def test_a_method_learns_from_validation_rows_but_is_not_judged_on_what_it_learned(name):
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(400, 4)), random.integers(2, size=400)
    values[:240, 0], values[240:, 0] = 0, 2 * labels[240:] - 1  # only later rows show the label
    dataset = toy.split(toy.plain_schema(4, 1), values, labels)
    method = train(dataset, *{"fixed_list", name}, held_out_cases=1000)[name]
    assert toy.curve(method, dataset.test)[-1] > 0.95
    assert toy.curve(method.out_of_fold(), dataset.validation)[-1] < 0.7
