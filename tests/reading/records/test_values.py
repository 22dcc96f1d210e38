"""Units, text, codes and duplicates among the results."""

import polars as pl
import pytest

from afa.core.errors import InputError
from afa.reading.records.units import conversion
from tests.reading.records.samples import PRICES, frame, hospital, note, read, result, row_of


def with_unit(unit):
    return PRICES.with_columns(unit=pl.when(column="lactate").then(pl.lit(unit)))


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (3.5, "g/dL", "g/L", 35),
        (40, "ng/L", "ng/mL", 0.04),
        (2, "mcg/mL", "mg/l", 2),
        (7, "K/uL", "x10^9/L", 7),
        (7000, "cells/mm3", "10*3/uL", 7),
        (98.6, "°F", "Cel", 37),
        (10, "kPa", "mm[Hg]", 75.006),
        (30, "IU/L", "U/L", 30),
    ],
)
def test_units_that_convert_for_every_substance(value, source, target, expected):
    factor, shift = conversion(source, target, ())
    assert value * factor + shift == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("source", "target"),
    [("mg/dL", "mmol/L"), ("mEq/L", "mmol/L"), ("%", "g/dL"), ("mM", "M"), ("ng/mL FEU", "ng/mL")],
)
def test_units_that_depend_on_the_substance(source, target):
    assert conversion(source, target, ()) is None


@pytest.mark.parametrize(
    ("written", "listed"),
    [
        (("2000", "µmol/L"), "mmol/L"),
        (("2000 umol/l", "mmol/L"), "mmol/L"),
        (("18", "mg/dL"), "mmol/L = 9 mg/dL"),
        (("0.18", "g/L"), "mmol/L = 9 mg/dL"),
    ],
)
def test_results_are_converted_to_the_unit_of_the_price_list(written, listed):
    records = hospital(first=[("lactate", written[0], 30, 31, written[1])])
    dataset, notes = read(*records, with_unit(listed))
    assert row_of(dataset)[0] == {"lactate": "2"}
    assert "1, of 'lactate'" in note(notes, "converted")
    assert {c.unit for c in dataset.schema.columns if c.name.startswith("lactate")} == {
        "mmol/L",
        "h",
    }


@pytest.mark.parametrize(("unit", "prices"), [("umol/L", PRICES), ("mg/dL", with_unit("mmol/L"))])
def test_two_units_are_refused_where_nothing_says_how_to_convert(unit, prices):
    with pytest.raises(InputError, match=rf"lactate.*{unit}.*`unit`"):
        read(*hospital(first=[("lactate", 18, 30, 31, unit)]), prices)


def test_a_result_without_a_unit_is_refused_among_several_units():
    first = [("lactate", 2000, 3, 4, "umol/L"), ("lactate", 20, 30, 31, "N/A")]
    with pytest.raises(InputError, match=r"lactate.*without a unit"):
        read(*hospital(first=first), with_unit("mmol/L"))


def test_text_duplicates_and_strays_are_counted_and_not_quoted():
    first = [
        ("lactate", "<0.5", 3, 4),
        ("lactate", "called Dr Adeyemi", 9, 10),
        ("lactate", "see comment", 25, 26),
        *[("lactate", 3, 30, 31)] * 3,
        ("urine", "cloudy", 30, 31),
    ]
    cases, results = hospital(first=first)
    alone = read(cases, results.filter(pl.col("stay_id") > 0).unique())[1]
    results = pl.concat([results[:7], results[7:].unique(), frame([result(777, "pulse", 1, 1, 1)])])

    dataset, notes = read(cases, results)

    expected = {"lactate (last)": "0.25", "lactate (hours ago)": "21", "lactate": "3"}
    assert row_of(dataset)[0] == expected | {"urine": "cloudy"}
    assert note(alone, "Duplicate").endswith(": 0.")
    assert note(notes, "Duplicate").endswith(": 2.")
    assert note(notes, "without a case").endswith(": 1.")
    assert "2, of 'lactate'" in note(notes, "Text results among numbers")
    assert not any(
        word in " ".join(notes) + dataset.schema.to_json() for word in ("Adeyemi", "777")
    )


def test_numbers_among_grades_are_categories_too():
    cases, results = hospital(first=[("urine", 30, 30, 31), ("urine", "clear", 32, 33)])
    cloudy = pl.col("value").replace("cloudy", "30")
    assert row_of(read(cases, results.with_columns(cloudy))[0])[0] == {"urine": "30"}


def test_words_stay_results_where_few_cases_have_them():
    cases, results = hospital(first=[("urine", "trace", 30, 31)])
    results = results.with_columns(pl.col("value").replace({"clear": "10", "cloudy": "40"}))
    early = frame([result(1, "urine", "trace", -hours, 0) for hours in range(1, 40)])
    dataset, _ = read(cases, pl.concat([results, early]))
    assert {c.kind for c in dataset.schema.columns if c.name == "urine"} == {"categorical"}


def test_the_code_na_is_sodiums_alone():
    cases, results = hospital(40, first=[("sodium", 140, 30, 31)])
    results = results.with_columns(pl.col("test").replace("sodium", "NA"))
    by_r = PRICES.with_columns(code=pl.lit("NA"))
    assert row_of(read(cases, results, by_r)[0])[0] == {"sodium": "140"}
    assert row_of(read(cases, results, by_r.filter(column="lactate"))[0])[0] == {}


def test_a_pressure_is_two_numbers():
    cases, results = hospital(first=[("pulse", "120/80", 3, 3)])
    both = pl.format("{}/{}", "value", "stay_id")
    paired = pl.when(pl.col("stay_id") > 0, test="pulse").then(both).otherwise("value")
    cells = row_of(read(cases, results.with_columns(value=paired))[0])[0]
    assert (cells["pulse"], cells["pulse (second number)"]) == ("120", "80")


@pytest.mark.parametrize("code", [-1, "pulse=-1"])
def test_a_code_for_no_result_does_not_hide_the_result_before_it(code):
    records = hospital(first=[("pulse", 70, 3, 3), ("pulse", -1, 9, 9)])
    dataset, notes = read(*records, missing=[code])
    assert row_of(dataset)[0] == {"pulse": "70", "pulse (hours ago)": "21"}
    assert not any("matches no cell" in line for line in notes)


def test_the_code_zero_spares_an_age_of_zero():
    dataset, _ = read(*hospital(first=[("pulse", 70, 24, 24)]), missing=[0])
    assert row_of(dataset)[0]["pulse (hours ago)"] == "0"


def test_what_is_said_of_a_test_holds_for_its_columns():
    dataset, _ = read(*hospital(), ignore=["Urine"], columns={"sodium": "categorical"})
    kinds = {column.name: column.kind for column in dataset.schema.columns}
    assert (kinds["sodium"], kinds["sodium (last)"]) == ("categorical", "categorical")
    assert not any("urine" in name for name in kinds)
