"""Values as laboratories and forms write them: in training, in new cases and live."""

import datetime
from dataclasses import replace
from math import nan

import numpy as np
import pandas as pd
import polars as pl
import pytest

from afa.core.columns import Column
from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.reading.tables.encoding import decode_value, encode_cases, encode_value
from afa.reading.tables.pairs import with_second_numbers
from tests.reading.tables.samples import build, in_row_order, notes, write


def table(cells, name="x"):
    """The cells over and over, beside a column that makes each row differ."""
    rows = range(max(60, len(cells)))
    return pl.DataFrame(
        {
            name: [cells[row % len(cells)] for row in rows],
            "age": [20.5 + row for row in rows],
            "outcome": [("well", "ill")[row % 2] for row in rows],
        }
    )


def trained(cells, **options):
    """The column, as a saved policy has it."""
    return Schema.from_json(build(table(cells), **options).schema.to_json()).columns[0]


def day(text):
    return float(np.datetime64(text).astype(int))


MANY = {str(number): number for number in range(10, 40)}
READINGS = {
    "limits": {"<5": 2.5, "6": 6, "12": 12, ">1000": 1000},
    "limits, many values": {"< 0,5": 0.25, "≤2": 1, ">=90": 90, "<-2": -2, "1,5": 1.5, **MANY},
    "lettered codes": {".a": nan, "NASK": nan, "UNK": nan, "n.d.": nan, "0": 0, "1": 1, "2": 2},
    "laboratory words": {"haemolysed": nan, "QNS": nan, "#SPILL!": nan, **MANY},
    "codes among yes and no": {"yes": 1, "no": 0, "UNK": nan},
    "infinity": {"inf": nan, "-Infinity": nan, "∞": nan, "1.5": 1.5, "2": 2},
    "full-width digits": {"\uff11\uff12\uff0e\uff15": 12.5, "\uff1c\uff18": 4, "3": 3},
    "times": {"8:30": 8.5, "17:15:00": 17.25, "12:30 AM": 0.5, "1:45 pm": 13.75, "26:30": 26.5},
    "padded measurements": {f"{number:03}": number for number in range(85, 110)},
    "a dash among counts": {"-": nan, "+1": 1, "-2": -2, "+0.5": 0.5},
    "day first": {"03/04/19": day("2019-04-03"), "25/11/20": day("2020-11-25")},
    "month first": {"3/4/19": day("2019-03-04"), "11/25/99": day("1999-11-25")},
    "births": {"01.02.38": day("1938-02-01"), "05JAN61": day("1961-01-05")},
    "thousands": {"1,234": 1234, "1,234,000": 1234000},
    "decimal commas": {"1,234": 1.234, "0,9": 0.9},
    "dots for thousands": {"1.234": 1234, "2,5": 2.5},
}


@pytest.mark.parametrize("kind", READINGS)
def test_training_new_cases_and_live_values_agree(tmp_path, kind):
    cells, expected = list(READINGS[kind]), np.float32(list(READINGS[kind].values()))
    dataset = build(write(tmp_path, table(cells).write_csv()))
    np.testing.assert_array_equal(in_row_order(dataset)[: len(cells), 0], expected)
    schema = Schema.from_json(dataset.schema.to_json())
    np.testing.assert_array_equal([encode_value(schema.columns[0], c) for c in cells], expected)
    alone = write(tmp_path, table(cells).head(1).write_csv(), "new.csv")
    np.testing.assert_array_equal(encode_cases(schema, alone)[0, 0], expected[0])


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("limits", "'<5' as 2.5, '>1000' as 1000"),
        ("lettered codes", "Warning: in 'x', '.a', 'NASK', 'UNK', 'n.d.' are read as missing"),
        ("infinity", "infinite values are read as missing: 36, first in row 1"),
        ("day first", "two-digit years is assumed: they are read as 2019 to 2020"),
        ("times", "in hours"),
    ],
)
def test_what_is_assumed_is_said(kind, said):
    assert said in notes(table(list(READINGS[kind])))


@pytest.mark.parametrize(
    "cells",
    [
        ["-", "1+", "2+", "3+"],
        ["-", "++", "+++"],
        ["-", "+1", "+2"],
        ["-", "trace", "(+)"],
        ["0389", "389", "0420", "420", "4280"],
        ["02139", "10001", "94110"],
        ["038.9", "250.1", "V30"],
        ["1:20", "1:40", "1:80"],
        ["0/0", "0/1", "1/1"],
        ["20/20", "20/40"],
        ["<65", ">=65"],
        ["0", "1", "2", ">2"],
    ],
    ids=" ".join,
)
def test_results_and_codes_that_are_categories(cells):
    column = trained(cells)
    assert sorted(column.categories) == sorted(cells)
    assert [decode_value(column, encode_value(column, cell)) for cell in cells] == cells


def test_any_dash_is_the_negative_result_unless_training_had_none():
    graded = trained(["–", "1+", "2+"])
    assert decode_value(graded, encode_value(graded, "−")) == "-"
    assert np.isnan(encode_value(trained(["1+", "2+"]), "-"))
    assert "-" not in trained(["-", "0", "1", "2", "3+"]).categories


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*MANY, "lost", "see note"], "'lost' is not a number.*also has 'see note'.*--missing"),
        ([f"19/04/{number:02}" for number in range(1, 29)], "the day or the year"),
        (["03/04/19", "05/06/20"], "the day or the month"),
        ([f"8:{number}" for number in MANY] + ["830"], "'830' is not a time"),
        ([f"1{number}/{number}" for number in MANY] + ["high"], "'high' is not two numbers"),
    ],
)
def test_doubtful_cells_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        build(table(cells))


def test_a_mark_that_training_never_saw_stays_in_doubt():
    assert encode_value(trained(["0,9", "1,5"]), "1.234") == np.float32(1.234)
    with pytest.raises(InputError, match="decimal mark or a thousands separator"):
        encode_value(trained(["0.9", "1.5"]), "1,234")


@pytest.mark.parametrize(
    ("kind", "cell"),
    [("numeric", "<5"), ("numeric", "NASK"), ("numeric", "inf"), ("date", "25/11/20")],
)
def test_a_format_1_column_keeps_its_rules(kind, cell):
    column = trained(["2020-01-01" if kind == "date" else "1"])
    encode_value(column, cell)
    with pytest.raises(InputError):
        encode_value(replace(column, notation=None), cell)
    assert Column("x", kind).notation is None


def test_a_pair_is_two_numbers_bought_as_one():
    cases = table(["120/80", "132 / 55 mmHg", "90/P", None], "bp")
    expected = [[120, 80], [132, 55], [90, nan], [nan, nan]]
    dataset = build(cases, prices=pl.DataFrame({"column": ["bp", "age"], "price": [3, 1]}))
    schema = dataset.schema
    assert schema.features[0] == Feature("bp", ("bp", "bp (second number)"), 3)
    np.testing.assert_array_equal(in_row_order(dataset)[:4, :2], expected)
    np.testing.assert_array_equal(encode_cases(schema, cases)[:4, :2], expected)
    for given, numbers in [
        ({"bp": "120/80"}, [120, 80]),
        ({"bp": "120/80", "bp (second number)": None}, [120, 80]),
        ({"bp": 120, "bp (second number)": "80"}, [120, 80]),
        ({"bp": "120"}, [120, nan]),
    ]:
        values = with_second_numbers(schema.columns, given)
        live = [encode_value(column, values[column.name]) for column in schema.columns[:2]]
        np.testing.assert_array_equal(live, numbers)
        new = pl.DataFrame([{**given, "age": 50}])
        if None not in given.values():
            np.testing.assert_array_equal(encode_cases(schema, new)[0, :2], numbers)


def test_times_in_data_frames_and_live():
    stays = [datetime.timedelta(hours=26.5), datetime.timedelta(hours=-3.25)]
    for frame in (table(stays), table(stays).to_pandas()):
        assert in_row_order(build(frame))[:2, 0].tolist() == [26.5, -3.25]
    column = trained([datetime.time(8, 30), datetime.time(17, 15)])
    given = [*stays, pd.Timedelta(stays[1]), np.timedelta64(90, "m"), datetime.time(8, 30), 2.5]
    assert [encode_value(column, raw) for raw in given] == [26.5, -3.25, -3.25, 1.5, 8.5, 2.5]


@pytest.mark.parametrize("code", ["-99", "999", "9999", "-1", "99.9"])
def test_an_undeclared_numeric_code_is_named(code):
    assert f"--missing x={code}" in notes(table([*MANY, code]))


def test_a_code_among_real_values_is_named_if_it_is_heaped():
    assert "--missing x=999" in notes(table([*range(900, 1100, 3), *[999] * 6]))
    assert "--missing" not in notes(table(list(range(900, 1100, 3))))


@pytest.mark.parametrize("values", [range(90, 100), range(10), range(-9, 9), [-1, 0, 1], [1, 2]])
def test_nines_among_their_like_are_no_codes(values):
    assert "--missing" not in notes(table(list(values)))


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


def test_an_unknown_word_that_makes_categories_of_a_scale_is_named():
    assert "'x' is read as categories, as it has 'lost'" in notes(table(["1", "2", "3", "lost"]))
