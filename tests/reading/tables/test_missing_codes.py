"""Codes and words that stand for no value."""

from math import nan

import numpy as np
import polars as pl
import pytest

from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.cells.encoding import encode_value
from tests.reading.tables.samples import (
    MANY,
    build,
    encode_cases,
    in_row_order,
    notes,
    table,
    trained,
)


@pytest.mark.parametrize("code", ["-99", "999", "9999", "-1", "99.9", "888"])
def test_a_code_far_from_all_else_is_missing_now_and_later_unless_allowed(code):
    cases = table([*list(MANY)[:13], code])
    dataset = build(cases)
    assert np.isnan(in_row_order(dataset)[13::14, 0]).all()
    assert np.isnan(encode_value(Schema.from_json(dataset.schema.to_json()).columns[0], code))
    assert in_row_order(build(cases, allow=["x"]))[13, 0] == np.float32(code)


def test_a_lone_code_is_learned_from_a_training_row_and_refused_in_a_test_row():
    cases = table(list(range(20, 80)))
    clean = build(cases)
    in_training, in_test = cases.clone(), cases.clone()
    in_training[int(clean.train.ids[0]), "x"] = in_test[int(clean.test.ids[0]), "x"] = 999
    assert build(in_training).schema.columns[0].missing == ("999",)
    with pytest.raises(InputError, match=r"--missing x=999.*--allow x"):
        build(in_test)


def test_a_code_heaped_among_real_values_is_refused():
    platelets = np.random.default_rng(0).permutation(range(900, 1100, 3)).tolist()
    with pytest.raises(InputError, match="--missing x=999"):
        build(table([*platelets, *[999] * 6]))
    assert build(table(platelets)).schema.columns[0].missing == ()


@pytest.mark.parametrize(
    "values",
    [
        *(range(90, 100), range(10), range(-9, 9), range(-1, 10), [-1, 0, 1], [1, 2]),
        [*np.geomspace(1, 700, 59).round(), 999.0],
        [*np.geomspace(1, 60, 59).round(), 99.0],
    ],
)
def test_nines_among_their_like_and_in_a_long_tail_are_measurements(values):
    cases = table([*values, values[0]])
    np.testing.assert_array_equal(in_row_order(build(cases))[:, 0], cases["x"])


@pytest.mark.parametrize(
    ("labels", "options"),
    [([*np.linspace(1, 30, 59), 999.0], {"task": "regression"}), ([0, 1] * 29 + [-99] * 2, {})],
)
def test_a_code_in_the_label_is_refused(labels, options):
    cases = table([1, 2, 5]).with_columns(outcome=pl.Series(labels), age=pl.col("age") * 37 % 60)
    with pytest.raises(InputError, match=f"--missing outcome={labels[-1]:g}"):
        build(cases, **options)
    build(cases, allow=["outcome"], **options)
    assert len(in_row_order(build(cases, missing=[labels[-1]], **options))) < 60


def test_declared_codes_are_missing_wherever_the_column_is_read():
    cells = [*MANY, "-99", "-99.0", "9,999.0", "lost", "-990"]
    dataset = build(table(cells), missing=[-99, "LOST", "9999"])
    np.testing.assert_array_equal(in_row_order(dataset)[30:35, 0], [nan, nan, nan, nan, -990])
    schema = Schema.from_json(dataset.schema.to_json())
    assert np.isnan([encode_value(schema.columns[0], raw) for raw in (-99, "-99,0", "lost")]).all()
    assert np.isnan(encode_cases(schema, table([-99.0]))[:, 0]).all()
    category = trained(["mild", "severe", "9"], missing="9")
    assert category.categories == ("mild", "severe")
    assert np.isnan(encode_value(category, 9))


def test_a_code_may_be_for_one_column_and_spares_a_label_of_two_classes():
    cases = table([0, 5, 7]).with_columns(pl.col("outcome").eq("ill").cast(int), y=pl.col("x"))
    gaps = np.isnan(in_row_order(build(cases, missing=["X=0"]))).sum(axis=0)
    assert gaps.tolist() == [20, 0, 0]
    assert "'0' is read as missing: 20 in 'x', 20 in 'y'." in notes(cases, missing=[0])
    assert "Warning: --missing '77' matches no cell" in notes(cases, missing=[77])
    cases[0, "outcome"] = 9
    assert build(cases, missing=[9]).schema.classes == (0, 1)
    with pytest.raises(InputError, match="no column 'z'"):
        build(cases, missing=["z=0"])


@pytest.mark.parametrize(
    "others", [["M", "F"], ["A", "AB", "O"], ["AG", "GG"], ["Na", "K"], ["yes", "no"], ["1", "2"]]
)
def test_the_na_of_r_is_missing(others):
    dataset = build(table(["NA", *others, *others]))
    assert np.isnan(in_row_order(dataset)[0, 0])
    assert np.isnan(encode_value(dataset.schema.columns[0], "NA"))


@pytest.mark.parametrize("cells", [["NA", "SA", "AF"], ["NA", "Mg", "Ca"], ["na", "k", "cl"]])
def test_na_among_continents_or_ions_is_a_category(cells):
    assert set(trained(cells).categories) == set(cells)


def test_na_is_missing_where_north_america_is_spelt_out():
    assert "NA" not in trained(["NA", "Europe", "North America"]).categories


def test_a_code_in_a_pair_is_missing():
    cells = [f"{100 + step}/{60 + step}" for step in range(30)]
    assert np.isnan(in_row_order(build(table(["999/999", *cells])))[0, :2]).all()


@pytest.mark.parametrize("code", ["9999-12-31", "1900-01-01", "-99"])
def test_a_placeholder_among_dates_or_words_is_refused(code):
    others = ["yes", "no"] if code == "-99" else ["2020-01-10", "2021-03-04"]
    with pytest.raises(InputError, match=f"--missing x={code}"):
        build(table([code, *others]))
    assert np.isnan(in_row_order(build(table([code, *others]), missing=[f"x={code}"]))[0, 0])
