import numpy as np
import polars as pl
import pytest

from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.reading.table_dataset import dataset_from_table
from tests.reading.tables.samples import assert_same, build, clinic, in_row_order, notes, write


def with_column(name, values, rows=40):
    return clinic(rows).with_columns(pl.Series(name, values))


def test_kinds_are_guessed_reported_and_overridden():
    kinds = [column.kind for column in build(clinic()).schema.columns]
    assert kinds == ["numeric", "numeric", "categorical", "yes_no", "date"]
    assert "Column 'age': numeric, 1 missing" in notes(clinic())
    overridden = build(clinic(), columns={"SMOKER": "categorical"})
    assert overridden.schema.columns[3].categories == ("no", "yes")


def test_codes_beside_a_common_word_are_categories_but_a_typo_is_refused():
    children = build(with_column("n", ["1", "2", "3", "more"] * 10)).schema.columns[-1]
    assert children.categories == ("1", "2", "3", "more")
    with pytest.raises(InputError, match="column 'n', row 40: '3x' is not a number"):
        build(with_column("n", ["1", "2", "3"] * 13 + ["3x"]))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([10, 2], (2, 10)),
        ([1.0, 0.0], (0, 1)),
        ([0.5, 1.5], (0.5, 1.5)),
        ([True, False], (False, True)),
        (["1", "0"], ("0", "1")),
        (["None", "<b>mild"], ("<b>mild", "None")),
    ],
)
def test_labels_stay_as_in_the_data(labels, classes):
    dataset = build(with_column("outcome", labels * 20))
    assert repr(dataset.schema.classes) == repr(classes)
    train = dataset.train
    assert [classes[i] for i in train.labels] == [labels[row % 2] for row in train.ids]


@pytest.mark.parametrize(("written", "classes"), [("1 0", (0, 1)), ("01 02", ("01", "02"))])
def test_integer_labels_in_a_file(tmp_path, written, classes):
    text = with_column("outcome", written.split() * 20).write_csv()
    assert build(write(tmp_path, text)).schema.classes == classes


def test_rows_without_a_label_are_left_out():
    table = pl.concat([clinic().head(1).with_columns(outcome=pl.lit("?")), clinic()])
    assert_same(build(table), build(clinic()))
    assert "left out: 1 of 41, first row 1" in notes(table)


def test_what_is_left_out_is_noted_with_the_data_set():
    table = clinic(200).with_columns(
        row=pl.int_range(200) + 5000,
        remark=pl.format("seen {} times", pl.int_range(200)),
        treated=pl.col("outcome") == "ill",
        empty=None,
    )
    dataset = build(table)
    assert dataset.schema == build(clinic(200)).schema
    for name in ("row", "remark", "treated", "empty"):
        assert any(repr(name) in note and "left out" in note for note in dataset.notes)
    assert "Warning" not in notes(clinic(200))


def test_test_rows_teach_nothing():
    before = build(clinic())
    row = int(before.test.ids[0])
    changed = clinic()
    changed[row, "ward"] = "annex"
    changed[row, "age"] = 1000
    after = build(changed)
    assert after.schema == before.schema
    np.testing.assert_array_equal(after.train.values, before.train.values)
    np.testing.assert_array_equal(after.validation.values, before.validation.values)
    assert np.isnan(in_row_order(after)[row, 2])
    assert "annex" not in notes(changed)


def test_a_group_stays_in_one_split_and_is_no_feature():
    patients = np.arange(120) % 40
    written = [f"p{number}" if row % 3 else f"P{number} " for row, number in enumerate(patients)]
    dataset = build(with_column("patient", written, 120), group="Patient", ignore=["age"])
    splits = (dataset.train, dataset.validation, dataset.test)
    assert sum(len(set(patients[cases.ids])) for cases in splits) == 40
    assert {"patient", "age"}.isdisjoint(column.name for column in dataset.schema.columns)


@pytest.mark.parametrize(("column", "options"), [("Patient ID", {}), ("who", {"group": "who"})])
def test_rows_with_an_id_keep_their_splits_when_sorted_inserted_or_edited(column, options):
    def splits(table, **more):
        dataset = build(table, **options, **more)
        parts = (dataset.train, dataset.validation, dataset.test)
        return {who: split for split, part in enumerate(parts) for who in table[column][part.ids]}

    table = with_column(column, np.arange(400) + 1000, 400)
    changed = table.with_columns(pl.col("age") + 1, pl.col("outcome").reverse(), new=1.5)
    changed = changed.sort("ward").with_columns(pl.format(" {}.0", column).alias(column))
    old, new = splits(table[::2]), splits(changed)
    assert {who: new[f" {who}.0"] for who in old} == old
    assert splits(table[::2], seed=1) != old
    assert f"split by {column!r}" in notes(table, **options)


def test_a_row_number_or_a_shared_code_is_no_id():
    table = clinic().with_columns(index=pl.int_range(40), site_id=pl.int_range(40) % 3)
    np.testing.assert_array_equal(build(table).test.ids, build(clinic()).test.ids)
    assert "split by position" in notes(table)


def test_rows_that_lack_their_id_move_no_others():
    table = with_column("mrn", [f"P{number}" for number in range(200)], 200)
    more = pl.concat([table.head(3).with_columns(mrn=None), table], how="vertical_relaxed")
    assert set(build(more).test.ids) - {0, 1, 2} == set(build(table).test.ids + 3)


def test_groups_are_stored_with_the_cases(tmp_path):
    patients = np.arange(120) % 40
    build(with_column("who", patients, 120), group="who").save(tmp_path)
    test = Dataset.load(tmp_path).test
    np.testing.assert_array_equal(test.groups, patients[test.ids])


def test_keys_may_be_numpy_values_and_single_names():
    keys = {"budget": np.int64(2), "rounds": np.int64(2), "missing": np.array([-99, np.inf])}
    schema = build(clinic(), ignore="ward", **keys).schema
    assert (schema.budget, schema.rounds, len(schema.features)) == (2, 2, 4)


def test_the_default_budget_without_prices():
    wide = clinic().with_columns(pl.col("age").alias(f"x{index}") for index in range(30))
    assert (build(clinic()).schema.budget, build(wide).schema.budget) == (5, 20)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (clinic(), {"label": "outcom"}, "no column 'outcom'.*Did you mean 'outcome'"),
        (clinic(), {"ignore": ["weight"]}, "no column 'weight'"),
        (clinic(), {"columns": {"age": "int"}}, r"columns\.age.*'int'"),
        (clinic(), {"columns": {"ward": "numeric"}}, "column 'ward', row 1"),
        (clinic(), {"group": "age"}, "row 4: an empty cell names no group"),
        (clinic(), {"group": "smoker"}, "too few groups"),
        (clinic(), {"budget": float("nan")}, "budget"),
        (clinic(), {"budget": "5"}, "budget"),
        (clinic(), {"budget": 0.5}, "buys nothing"),
        (clinic().head(4), {}, "too few rows"),
        (clinic().select("outcome"), {}, "no usable column"),
        (with_column("outcome", ["ill", "ILL"] * 20), {}, "at least two classes"),
        (with_column("outcome", [None] * 40), {}, "it is empty"),
        (with_column("outcome", [f"c{i}" for i in range(300)], 300), {}, "limit is 200 classes"),
        (with_column("outcome", range(300), 300), {"task": "classification"}, "limit is 200"),
        (with_column("lists", [[1]] * 40), {}, "'lists': cells of type"),
        (with_column("x", [f"c-{i % 1100}x" for i in range(8000)], 8000), {}, "1,000 categories"),
    ],
)
def test_bad_input(table, options, message):
    with pytest.raises(InputError, match=message):
        dataset_from_table(table, **{"label": "outcome", **options})
