import datetime
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.reading.cells.encoding import decode_value, encode_value, read_cases
from afa.reading.files.sources import read_table
from tests.reading.tables.samples import build, clinic, encode_cases, in_row_order, write

NUMBER, DATE, YES_NO = Column("x"), Column("x", "date"), Column("x", "yes_no")
CODE = Column("x", "categorical", ("+", "-", "3", "High"))


@pytest.mark.parametrize(
    ("column", "spellings", "expected"),
    [
        (NUMBER, ["1,234.5", "1.234,5", "1 234,5", "1'234.50", "$1,234.50", "1234,5 €"], 1234.5),
        (NUMBER, ["-0.5", "−0,5", "-$.50", "-5e-1", Decimal("-0.5"), np.float32(-0.5)], -0.5),
        (NUMBER, ["1.125", "1,1250"], 1.125),
        (NUMBER, [True, " 1 ", np.int64(1)], 1),
        (DATE, ["1970-01-31", "31.1.1970", "1/31/1970", "Jan 31, 1970", "31 January 1970"], 30),
        (
            DATE,
            ["1970-01-31T23:59:00Z", datetime.date(1970, 1, 31), pd.Timestamp("1970-01-31")],
            30,
        ),
        (DATE, ["1.2.1970", np.datetime64("1970-02-01")], 31),
        (YES_NO, ["Yes", "y", True, np.True_, 1, 1.0, "TRUE"], 1),
        (YES_NO, ["no", False, 0], 0),
        (CODE, [3, 3.0, "3,0"], 2),
        (CODE, [" HIGH ", "high."], 3),
        (CODE, ["-"], 1),
    ],
)
def test_spellings_of_one_value(column, spellings, expected):
    assert [encode_value(column, raw) for raw in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize("column", [NUMBER, DATE, YES_NO, CODE])
def test_missing_values(column):
    for raw in (None, math.nan, "", " NA", "?", pd.NA, pd.NaT):
        assert math.isnan(encode_value(column, raw))


@pytest.mark.parametrize(
    ("column", "raw", "message"),
    [
        (NUMBER, "1,234", "thousands"),
        (NUMBER, "<0.5", "<0.5"),
        (NUMBER, "1,2,3", "not a number"),
        (NUMBER, math.inf, "inf"),
        (NUMBER, 10**50, "too large"),
        (NUMBER, [1], "one value"),
        (DATE, "01/02/2024", "the day or the month"),
        (DATE, "31/01/24", "century"),
        (DATE, "2023-02-30", "not a date"),
        (DATE, 45000, "not a date"),
        (YES_NO, "maybe", "neither yes nor no"),
        (CODE, "hihg", "'High'"),
    ],
)
def test_bad_values_name_the_column(column, raw, message):
    with pytest.raises(InputError, match=f"Column 'x'.*{message}"):
        encode_value(column, raw)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.floats(-(2.0**100), 2.0**100, width=32), st.integers(-50_000, 50_000))
def test_a_decoded_value_encodes_to_itself(number, day):
    assert encode_value(NUMBER, decode_value(NUMBER, number)) == number
    assert encode_value(DATE, decode_value(DATE, day)) == day


def test_other_cells_settle_a_doubtful_mark(tmp_path):
    def read(*rows):
        lines = [f"{row};{label}" for row in rows for label in "abc" * 3]
        return in_row_order(build(write(tmp_path, "\n".join(["x;y;outcome", *lines]))))[0, 0]

    assert read("1.250;1", "2,5;1") == 1250
    assert read("1.250;1", "2.5;1") == 1.25
    assert read("1,250;0,5") == 1.25
    with pytest.raises(InputError, match=r"column 'x', row 2: '1\.250'"):
        read("1.250;1")


def test_new_cases_read_as_training_did(tmp_path):
    dataset = build(clinic())
    expected = in_row_order(dataset)
    shuffled = clinic().select(pl.lit("x").alias("note"), *clinic().columns[-2::-1])
    text = shuffled.rename({"age": " AGE"}).write_csv(separator=";", decimal_comma=True)
    np.testing.assert_array_equal(encode_cases(dataset.schema, write(tmp_path, text)), expected)
    one_by_one = [
        [encode_value(column, row[column.name]) for column in dataset.schema.columns]
        for row in clinic().iter_rows(named=True)
    ]
    np.testing.assert_array_equal(one_by_one, expected)


def test_an_absent_column_is_refused_and_an_empty_one_is_missing():
    schema = build(clinic()).schema
    with pytest.raises(InputError, match=r"'smoker'.*'smokr'"):
        encode_cases(schema, clinic().rename({"smoker": "smokr"}))
    assert np.isnan(encode_cases(schema, clinic().clear(2))).all()


def test_an_unseen_category_is_unavailable_and_reported():
    cases = clinic().head(2).with_columns(ward=pl.Series(["east", "west"]))
    values, (note,) = read_cases(build(clinic()).schema, read_table(cases))
    np.testing.assert_array_equal(values[:, 2], [0, np.nan])
    assert "column 'ward', row 2" in note
    assert "west" not in note
