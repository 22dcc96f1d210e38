import numpy as np
import polars as pl
import pytest

from afa.reading.tables.building import dataset_from_table
from tests.reading.tables.samples import build, clinic, notes


def noise(rows=100, columns=5, levels=None, seed=0):
    rng = np.random.default_rng(seed)
    shape = (rows, columns)
    values = rng.integers(0, levels, shape) if levels else rng.normal(size=shape).round(2)
    return pl.DataFrame(values).with_columns(outcome=rng.choice(["well", "ill"], rows))


def by_row(dataset):
    """Each row's split and group."""
    parts = (dataset.train, dataset.validation, dataset.test)
    order = np.concatenate([cases.ids for cases in parts]).argsort()
    splits = np.repeat(range(3), [len(cases) for cases in parts])
    return splits[order], np.concatenate([cases.groups for cases in parts])[order]


@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"id": pl.int_range(300)},
        {"n": pl.int_range(300)},
        {"n": pl.format("r{}", pl.int_range(300))},
    ],
    ids=["alone", "new ids", "running number", "names"],
)
@pytest.mark.parametrize("levels", [None, 3])
def test_rows_pasted_three_times_share_a_split_and_a_group(extra, levels):
    table = pl.concat([noise(levels=levels)] * 3).with_columns(**extra)
    splits, groups = by_row(build(table))
    assert (splits.reshape(3, 100) == splits[:100]).all()
    assert (groups.reshape(3, 100) == groups[:100]).all()
    assert len(set(groups)) == 100
    assert "copies of another: 200 of 300 (row 101 repeats row 1)" in notes(table)


def test_one_copy_is_found_however_it_is_spelt_or_labelled_and_moves_no_other_row():
    table = clinic(100)
    row = int(build(table).test.ids[0])
    copy = table[row].with_columns(pl.col("ward").str.to_uppercase(), outcome=pl.lit("ill"))
    dataset = build(pl.concat([table, copy]))
    assert dataset.test.ids.tolist() == [*build(table).test.ids, 100]


def test_patients_who_share_a_copied_row_share_a_split():
    table = noise(200).with_columns(who=pl.int_range(200) // 2)
    table = pl.concat([table, table[:40:2].with_columns(pl.col("who") + 50)])
    splits, groups = by_row(build(table, group="who"))
    assert (groups[:40] == groups[100:140]).all()
    assert (splits[:40] == splits[100:140]).all()
    assert len(set(groups)) == 80


def correlated_signs():
    rng = np.random.default_rng(0)
    signs = rng.integers(0, 2, (3, 30))[rng.integers(0, 3, 1000)] ^ (rng.random((1000, 30)) < 0.05)
    return pl.DataFrame(signs).with_columns(noise(1000)["outcome"])


@pytest.mark.parametrize(
    "table",
    [
        noise(500, 3, levels=2),
        noise(500, 14, levels=2),
        noise(500, 1),
        correlated_signs(),
        noise().with_columns(pl.when(pl.int_range(100) > 9).then(pl.exclude("outcome"))),
    ],
    ids=["few categories", "more categories", "one measurement", "correlated", "empty rows"],
)
def test_rows_that_agree_by_chance_are_no_copies(table):
    assert table.drop("outcome").is_duplicated().any()
    assert build(table).train.groups is None
    assert "copies" not in notes(table)


def test_a_published_split_stays_and_its_copies_are_reported():
    table = pl.concat([noise()] * 3)
    published = np.repeat(range(3), 100)
    assert (by_row(build(table, splits=published))[0] == published).all()
    assert "The published split is kept, so 200 of them" in notes(table, splits=published)
    splits, _ = by_row(build(table, test_rows=100))
    assert (splits[:100] == splits[100:200]).all()
    assert (splits[200:] == 2).all()


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "MRN", "subject_id", "patient_nbr"])
@pytest.mark.parametrize("ignored", [False, True])
def test_a_repeating_patient_id_decides_the_split_and_is_no_feature(name, ignored):
    table = noise(120).with_columns(visit_id=pl.int_range(120), **{name: pl.int_range(120) // 3})
    dataset, said = dataset_from_table(table, "outcome", ignore=[name] * ignored)
    splits, groups = by_row(dataset)
    assert (splits[::3] == splits.reshape(40, 3).T).all()
    assert len(set(groups)) == 40
    assert name not in [column.name for column in dataset.schema.columns]
    assert f"split by {name!r}" in "".join(said)


def test_too_few_patients_to_split_by_are_named_and_a_count_is_no_id():
    table = noise(120).with_columns(
        patient_id=pl.int_range(120) % 6, patient_number_of_visits=pl.int_range(120) % 12
    )
    assert "Warning: 'patient_id' repeats across splits" in notes(table)
    names = [column.name for column in build(table).schema.columns]
    assert names[5:] == ["patient_number_of_visits"]


@pytest.mark.parametrize(("name", "options"), [("stay_id", {}), ("mrn", {"group": "visit"})])
def test_an_id_on_both_sides_of_a_split_is_named(name, options):
    table = noise(120).with_columns(visit=pl.int_range(120), **{name: pl.int_range(120) // 3})
    assert f"Warning: {name!r} repeats across splits" in notes(table, **options)
