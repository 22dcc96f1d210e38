"""Records in which clinicians tested those who looked ill."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import afa
from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError
from afa.core.folds import folds, training_view
from afa.core.method import Method
from afa.core.state import reads_absence
from afa.metrics.intervals import Interval
from afa.metrics.measure import measure, run_policy
from afa.metrics.pooling import pooled
from afa.metrics.support import support_of
from afa.models.tables.filling import filled, with_gaps_filled
from afa.policy import method_of
from afa.reading.table_dataset import dataset_from_table
from afa.selectors.lists import FixedOrder
from afa.stopping.sensitivity import bounded_threshold
from tests import toy

PRICES = {"column": ["age", "lactate", "ecg", "white", "neutrophils"], "price": [0, 10, 5, 8, 8]}
PRICES["panel"] = [None, None, None, "count", "count"]
TESTS = PRICES["column"][1:]


def patients(count, seed=0):
    random = np.random.default_rng(seed)
    ill, shared = random.random(count) < 0.3, random.normal(size=count)
    white = ill + shared + 0.5 * random.normal(size=count)
    ecg = np.digitize(ill + random.normal(size=count), [0.3, 1.3])
    return pl.DataFrame(
        {
            "age": 60 + 5 * ill + 10 * random.normal(size=count),
            "lactate": np.exp(0.5 * (1.5 * ill + 0.7 * shared + 0.7 * random.normal(size=count))),
            "ecg": np.array(["normal", "fast", "ischaemic"])[ecg],
            "white": 8 + white,
            "neutrophils": 5 + white + 0.2 * random.normal(size=count),
            "ill": np.array(["no", "yes"])[ill.astype(int)],
        }
    )


def recorded(table, seed=0, chances=None):
    random, ill = np.random.default_rng(seed + 1000), (table["ill"] == "yes").to_numpy()
    chances = np.where(ill, 0.85, 0.3) if chances is None else chances
    for names in (["lactate"], ["ecg"], ["white", "neutrophils"]):
        taken = pl.Series(random.random(len(table)) < chances)
        table = table.with_columns(pl.when(taken).then(pl.col(names)))
    return table


def read(table, prices=PRICES, **keys):
    splits = np.arange(len(table)) % 5 // 2  # two fifths train, and one fifth tests
    return dataset_from_table(table, "ill", prices=pl.DataFrame(prices), splits=splits, **keys)[0]


def everyone(dataset):
    return Cases.join([dataset.development, dataset.test])


class ByLactate:
    def predict(self, state):
        risk = expit(3 * np.log(np.nan_to_num(state.known[:, 1], nan=1.45)) - 1.1)
        return np.column_stack([1 - risk, risk])


def lactate_for_all(schema):
    return Method(schema, FixedOrder([1]), ByLactate())


def test_tests_are_not_ordered_unless_declared_unavailable():
    table = recorded(patients(200))
    assert read(table).schema.not_ordered == ("lactate", "ecg", "count")
    assert read(table, empty="unavailable").schema.not_ordered == ()
    declared = PRICES | {"empty": [None, "Not ordered", None, None, "Unavailable"]}
    assert read(table, declared).schema.not_ordered == ("lactate", "ecg")
    assert read(table, declared, empty="unavailable").schema.not_ordered == ("lactate",)
    with pytest.raises(InputError, match="refused"):
        read(table, PRICES | {"empty": [None, "refused", None, None, None]})


def test_a_test_that_hardly_anyone_had_is_left_out():
    table = patients(400).with_columns(pl.when(pl.int_range(400) < 12).then("lactate"))
    dataset = read(table)
    assert [feature.name for feature in dataset.schema.features] == ["age", "ecg", "count"]
    assert np.array_equal(dataset.test.values[:, 2], read(patients(400)).test.values[:, 3])
    assert any("lactate" in note and "--allow" in note for note in dataset.notes)
    assert len(read(table, allow=["lactate"]).schema.features) == 4
    assert dataset.schema.budget == 13
    with pytest.raises(InputError, match="buys nothing"):
        read(table, PRICES | {"price": [0, 1, 5, 8, 8]}, budget=2)


def test_only_what_nobody_ordered_is_filled_and_the_records_can_be_had_back(tmp_path):
    table = recorded(patients(300)).with_columns(pl.when(pl.int_range(300) % 9 > 0).then("age"))
    table = table.with_columns(pl.when(pl.int_range(300) % 7 > 0).then("white"))
    gappy = read(table, PRICES | {"empty": [None, None, "unavailable", None, None]})
    with_gaps_filled(gappy, 0).save(tmp_path)
    cases = Dataset.load(tmp_path).test
    assert len(cases.draws) > 1 and not np.array_equal(*(d.values for d in cases.draws[:2]))
    for draw in cases.draws:
        assert np.isnan(draw.values).any(axis=0).tolist() == [True, False, True, False, False]
        np.testing.assert_array_equal(draw.as_recorded.values, gappy.test.values)


def test_a_table_without_gaps_is_left_as_it_is():
    dataset = read(patients(100))
    assert with_gaps_filled(dataset, 0) is dataset and training_view(dataset) is dataset


def test_test_rows_change_nothing_that_training_sees():
    dataset = read(recorded(patients(300)))
    values = dataset.test.values[::-1] * np.float32([1, 3, 1, 1, 1])
    values[::2, 3] = np.nan  # a gap of a kind that no other row has
    other = replace(
        dataset, test=replace(dataset.test, values=values, labels=1 - dataset.test.labels)
    )
    one, two = (training_view(with_gaps_filled(d, 0)).development for d in (dataset, other))
    np.testing.assert_array_equal(one.values, two.values)


def test_the_draws_of_a_case_share_a_fold():
    dataset = with_gaps_filled(read(recorded(patients(200))), 0)
    train = training_view(dataset).train
    assert len(set(train.ids)) == len(train) > len(dataset.train)
    assert not np.isin(train.ids, dataset.test.ids).any()
    assert np.ptp(folds(train, 3).reshape(-1, len(dataset.train)), axis=0).max() == 0


def test_filled_results_are_skewed_counted_and_related_as_real_ones():
    table = patients(3000)
    gappy, real = read(recorded(table)), everyone(read(table))
    cases = Cases.join(filled(gappy.schema, everyone(gappy)).draws)
    for label in (0, 1):
        own, true = cases.values[cases.labels == label], real.values[real.labels == label]
        tails = [np.quantile(values[:, 1], [0.05, 0.5, 0.95]) for values in (own, true)]
        np.testing.assert_allclose(*tails, rtol=0.08)
        shares = [np.bincount(values[:, 2].astype(int)) / len(values) for values in (own, true)]
        np.testing.assert_allclose(*shares, atol=0.04)
        related = [np.corrcoef(values[:, [1, 3, 4]].T) for values in (own, true)]
        np.testing.assert_allclose(*related, atol=0.08)


def test_what_training_rows_show_by_chance_is_not_repeated_in_test_rows():
    dataset = read(recorded(patients(2500), chances=0.4))

    def shifted(cases):
        values = cases.values.copy()
        values[:, 0] += 30 * cases.labels * (cases is dataset.train)
        return replace(
            cases, values=np.where(np.isnan(values[:, [1]]) & [1, 0, 0, 0, 0], np.nan, values)
        )

    # Age as a test, which tells the class in training rows alone.
    features = (replace(dataset.schema.features[0], price=1), *dataset.schema.features[1:])
    schema = replace(dataset.schema, features=features, not_ordered=("age", "lactate"))
    parts = map(shifted, (dataset.train, dataset.validation, dataset.test))
    test = Cases.join(with_gaps_filled(Dataset(schema, *parts), 0).test.draws)
    ages, labels = test.values[test.filled[:, 0], 0], test.labels[test.filled[:, 0]]
    assert 0 < ages[labels == 1].mean() - ages[labels == 0].mean() < 12  # 5 in truth, 35 there


@pytest.mark.slow
def test_figures_are_for_the_policy_in_use_and_their_intervals_cover_it():
    complete = read(patients(20_000, seed=99))
    policy = lactate_for_all(complete.schema)
    truth = measure(run_policy(policy, 10, everyone(complete))).figures["specificity"].value
    pooled_covers, single_covers = [], []
    for seed in range(20):
        cases = everyone(read(recorded(patients(300, seed), seed)))
        cases = replace(cases, values=np.where([0, 0, 1, 1, 1], np.float32(0), cases.values))
        draws = [measure(run_policy(policy, 10, d)) for d in filled(complete.schema, cases).draws]
        figures = pooled(draws).figures
        assert figures["mean_spend"].value == 10
        for covers, found in ((pooled_covers, figures), (single_covers, draws[0].figures)):
            covers.append(found["specificity"].low <= truth <= found["specificity"].high)
    assert sum(pooled_covers) >= 18 > sum(single_covers)


def test_pooling_keeps_what_agrees_and_widens_what_does_not():
    same = {"spend": Interval(3.0, 2.0, 5.0), "name": "a", "counts": np.array([[1, 2], [0, 4]])}
    assert pooled([same, dict(same)])["spend"] == same["spend"]
    other = same | {"spend": Interval(5.0, 4.0, 7.0), "counts": np.array([[2, 1], [1, 3]])}
    found = pooled([same, other] * 5)
    assert found["spend"].value == 4 and found["spend"].high > 7
    assert found["counts"].sum(axis=1).tolist() == [3, 4]


def test_a_threshold_is_lower_where_draws_disagree():
    random = np.random.default_rng(0)
    critical = random.normal(size=400)
    agreeing = bounded_threshold(np.tile(critical, (10, 1)), 0.9)
    assert agreeing == pytest.approx(bounded_threshold(critical, 0.9), abs=0.03)
    doubtful = critical + random.normal(0, 0.3, (10, 1))
    share_missed = (doubtful < bounded_threshold(doubtful, 0.9)[0]).mean()
    assert share_missed < (critical < agreeing[0]).mean() - 0.015


def test_weighting_agrees_with_honest_filling_and_exposes_a_flattering_one():
    dataset = read(recorded(patients(3000)))
    policy, cases = lactate_for_all(dataset.schema), filled(dataset.schema, everyone(dataset))
    support = support_of(policy, cases)
    truth = measure(run_policy(policy, 10, everyone(read(patients(3000))))).figures
    assert support.withheld is None and support.held == pytest.approx(0.465, abs=0.03)
    assert support.weighted["specificity"].value == pytest.approx(
        truth["specificity"].value, abs=0.04
    )
    values = np.where(cases.filled, np.float32(0.5 + 4 * cases.labels[:, None]), cases.values)
    assert (
        "specificity" in support_of(policy, replace(cases, values=values, redrawn=None)).flattered
    )


def test_no_claim_is_made_for_patients_who_never_had_the_test():
    table = patients(1500)
    dataset = read(recorded(table, chances=np.where(table["age"] > 55, 0.7, 0)))
    support = support_of(lactate_for_all(dataset.schema), filled(dataset.schema, everyone(dataset)))
    assert support.seldom_taken == ["lactate"] and "lactate" in support.withheld
    assert support.unsupported == pytest.approx((table["age"] <= 55).mean(), abs=0.04)


FIT = {"prices": pl.DataFrame(PRICES), "params": toy.TINY, "method": "fixed_list", "verbose": False}


@pytest.mark.slow
def test_a_policy_draws_nothing_from_a_result_having_been_recorded():
    policy = afa.fit(recorded(patients(600)), "ill", **FIT)
    method, new = method_of(policy), patients(2000, seed=1)
    assert not reads_absence(method.selector, method.predictor)
    in_use, stated = policy.evaluate(new), policy.evaluate(recorded(new, seed=1))
    assert in_use["records"] is None and 0.3 < stated["records"]["orders_held"] < 0.6
    assert in_use["observed_to_expected"]["value"] == pytest.approx(1, abs=0.15)
    for key in ("mean_spend", "specificity", "sensitivity"):
        assert stated[key]["value"] == pytest.approx(in_use[key]["value"], rel=0.06)
    # In a batch, as in a live case, an empty cell cannot be had.
    empty = new.head(5).with_columns(pl.lit(None).alias(name) for name in TESTS)
    assert policy.predict(empty)["spent"].sum() == 0


@pytest.mark.slow
def test_a_sensitivity_is_refused_on_ground_that_the_records_do_not_hold():
    table = patients(900)
    table = recorded(table, chances=np.where(table["age"] > 60, 0.9, 0))
    with pytest.raises(InputError, match=r"sensitivity.*hardly ever taken"):
        afa.fit(table, "ill", positive="yes", sensitivity=0.8, **FIT)
