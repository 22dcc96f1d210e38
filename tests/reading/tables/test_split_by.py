"""`--split-by`: the latest cases, or unseen sites."""

import datetime

import numpy as np
import polars as pl
import pytest

from afa.core.dataset import SPLITS, Dataset
from afa.core.errors import InputError
from afa.fitting import without_test
from tests.reading.tables.samples import build, clinic, notes

ROWS = 400


def table(**columns):
    return clinic(ROWS).with_columns(**{name: pl.Series(cells) for name, cells in columns.items()})


def by_split(dataset, cells):
    return [np.asarray(cells)[getattr(dataset, split).ids] for split in SPLITS]


def spread(values):
    return np.random.default_rng(1).choice(values, ROWS)


def test_a_date_trains_then_validates_then_tests_and_is_no_feature(tmp_path):
    dataset = build(table(), split_by="seen")
    train, validation, test = by_split(dataset, table()["seen"])
    assert train.max() < validation.min() and validation.max() < test.min()
    assert abs(len(test) - 80) <= 2 and abs(len(validation) - 80) <= 2
    assert "seen" not in [column.name for column in dataset.schema.columns]
    assert str(test.min())[:7] in dataset.shift and str(test.min()) not in dataset.shift
    dataset.save(tmp_path)
    assert Dataset.load(tmp_path).shift == dataset.shift


@pytest.mark.parametrize(
    "periods",
    [
        [2018, 2019, 2020, 2021, 2022],
        ["2019-8", "2019-9", "2019-10", "2019-11", "2020-1"],
        ["2019 Q2", "2019 Q3", "2019 Q4", "2020 Q1", "2020 Q2"],
        ["2008 - 2010", "2011 - 2013", "2014 - 2016", "2017 - 2019", "2020 - 2022"],
    ],
)
def test_periods_are_ordered_and_stay_whole(periods):
    cells = spread(periods)
    found = by_split(build(table(hospital_period=cells), split_by="hospital_period"), cells)
    assert [set(split) for split in found] == [set(periods[:3]), {periods[3]}, {periods[4]}]


def test_a_patient_goes_with_their_last_row():
    patients = np.arange(ROWS) // 2
    dataset = build(table(patient=patients), split_by="seen", group="patient")
    train, validation, test = map(set, by_split(dataset, patients))
    assert not (train & validation or train & test or validation & test)
    train, _, test = by_split(dataset, table()["seen"])
    lasts = test.reshape(-1, 2).max(axis=1)
    assert train.max() < lasts.min()
    assert f"{(test < lasts.min()).sum()} of these {len(test)}" in dataset.shift


@pytest.mark.parametrize("names", [["a", "b", "c", "d"], [1, 2, 3, 4]])
def test_seeds_test_each_of_a_few_sites_and_validate_on_all_the_others(names):
    sites, tested = spread(names), []
    for seed in range(4):
        dataset = build(table(site=sites), split_by="site", seed=seed)
        train, validation, test = map(set, by_split(dataset, sites))
        assert len(test) == 1 and train == validation == set(names) - test
        tested += test
    assert sorted(tested) == names


def test_among_many_sites_validation_has_its_own():
    sites = spread([f"clinic {letter}" for letter in "abcdefghijklmnopqrst"])
    train, validation, test = map(set, by_split(build(table(site=sites), split_by="site"), sites))
    assert len(train) + len(validation) + len(test) == 20 and len(validation) >= 3


def test_a_patient_of_two_sites_brings_no_row_of_the_tested_one_into_training():
    sites, patients = spread(list("abcde")), np.arange(ROWS) // 2
    dataset = build(table(site=sites, patient=patients), split_by="site")
    train, validation, test = by_split(dataset, sites)
    assert len(set(test) - set(train) - set(validation)) == 1
    assert not set(dataset.test.groups) & set(dataset.development.groups)


def test_a_site_of_very_few_patients_is_not_named():
    sites = spread(list("abcde")).astype(object)
    sites[:2] = "Dr Rare"
    for seed in range(5):
        assert "Rare" not in notes(table(site=sites.tolist()), split_by="site", seed=seed)


def test_rows_without_a_value_are_left_out_and_counted():
    years = spread([2018, 2019, 2020, 2021, 2022])
    years[:7] = 9999
    dataset = build(table(year=years), split_by="year", missing=[9999])
    assert len(dataset.development) + len(dataset.test) == ROWS - 7
    assert any("7 of 400" in note and note.startswith("Warning") for note in dataset.notes)


def test_without_a_test_split_the_latest_cases_validate():
    dataset = without_test(build(table(), split_by="seen", tested=False))
    train, validation, _ = by_split(dataset, table()["seen"])
    assert train.max() < validation.min() and len(train) + len(validation) == ROWS


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["a"] * ROWS, "two values"),
        (["a"] * (ROWS - 3) + ["b"] * 3, "held out"),
        ([datetime.date(2020, 1, 1)] * 10 + [datetime.date(2021, 1, 1)] * (ROWS - 10), "held out"),
        (["a", "b"] * 50 + [None] * (ROWS - 100), "empty"),
        ([f"note {chr(300 + row)}" for row in range(ROWS)], "--group"),
        (spread(["Mar 2020", "Apr 2020", "Jan 2021"]), "order"),
        (clinic(ROWS)["outcome"], "two classes"),
    ],
)
def test_a_column_that_cannot_split_is_refused(cells, cause):
    with pytest.raises(InputError, match=f"'where'.*{cause}"):
        build(table(where=cells), split_by="where")
