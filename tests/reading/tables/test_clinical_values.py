"""Values as laboratories and forms write them: in training, in new cases and live."""

import datetime
from dataclasses import replace
from math import nan

import numpy as np
import pandas as pd
import polars as pl
import pytest

from afa.core.errors import InputError
from afa.core.layouts import RARE, Column
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.reading.cells.encoding import decode_value, encode_value, read_cases
from afa.reading.cells.kinds import indices
from afa.reading.cells.measurements import with_second_numbers
from afa.reading.files.sources import read_table
from tests.interface.test_formats import unpack
from tests.reading.tables.samples import (
    MANY,
    build,
    encode_cases,
    in_row_order,
    notes,
    table,
    trained,
    write,
)


def day(text):
    return float(np.datetime64(text).astype(int))


READINGS = {
    "limits": {"<5": 2.5, "6": 6, "12": 12, ">1000": 1000},
    "limits, many values": {"< 0,5": 0.25, "≤2": 1, ">=90": 90, "<-2": -2, "1,5": 1.5, **MANY},
    "lettered codes": {".a": nan, "NASK": nan, "UNK": nan, "0": 0, "1": 1, "2": 2},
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
    "per cent": {"93%": 93, "96 %": 96, "100%": 100, "<50%": 25, "95": 95},
    "counts": {"11 x10^9/L": 11, "9,5 ×10⁹/l": 9.5, "4 10^9/L": 4, "QNS": nan},
    "degrees": {"37.5 °C": 37.5, "38°C": 38, "39.1 C": 39.1},
    "days": {"1 day": 1, "2 days": 2, "0": 0},
    "a unit with spaces": {"42 mL/min/1.73 m²": 42, "90 ml / min/1.73m2": 90},
    "spellings of a unit": {"54 years": 54, "61 yrs": 61, "70y": 70, "66 (yr)": 66},
    "an unusual unit": {f"{count} packs per week": count for count in (2, 5, 10)},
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


@pytest.mark.parametrize("kind", ["limits", "laboratory words", "infinity", "day first"])
def test_what_is_assumed_is_said_without_quoting_a_cell(kind):
    cases = table(list(READINGS[kind]))
    (note,) = read_cases(build(cases).schema, read_table(cases))[1]
    assert "'x'" in note
    assert not any(repr(cell) in note for cell in READINGS[kind])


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
        ["1st", "2nd", "3rd"],
        ["1a", "2a", "2b", "3a", "3b"],
        ["1 mild", "2 moderate", "3 severe"],
        ["428.0", "250.00", "250.0", "345.1", "345.10", "486"],
        [*(f"4{number}.1" for number in range(10, 22)), "V58.61", "E849.7"],
        ["45884083", "45884084", "45884085", "45884086"],
        ["AA", "Aa", "aa"],
        ["ccEE", "ccee", "CcEe", "CCee"],
        ["cDE", "CDe", "cde"],
        ["D", "d"],
        ["1b/2a", "2b/3a"],
        ["V58,61", "250,0", "250,00", "345,1"],
        ["Na", "K", "Cl"],
        ["Na", "Urea", "Glucose"],
        ["NA", "EU", "APAC"],
        ["NA", "Europe", "Asia"],
        ["3'40\"", "4'05\""],
        ["f", "n", "s"],
        ["grade -1", "grade 1"],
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
        (["n.d.", *MANY], "'x', row 1: 'n.d.'.*--missing"),
        (["5 mg/dL", "7 mg/dL", "0.4 mmol/L"], "'x', row 3: '0.4 mmol/L'.*'mg/dL'"),
        (["37.5C", "38.1C", "99.1F"], "'x', row 3: '99.1F'"),
        (["93%", "95%", "0.97"], "'x', row 1: '93%'"),
        (["6 months", "1", "2", "3"], "'x', row 1: '6 months'"),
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
    with pytest.raises(InputError, match="thousands"):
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


def test_an_unknown_word_that_makes_categories_of_a_scale_is_noted():
    assert "--missing" in notes(table(["1", "2", "3", "4", "lost"]))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "categorical") for name in ("icd9", "diag_1", "Primary diagnosis", "drg_code")),
        *((name, "numeric") for name in ("ldh_at_diagnosis", "ldh_dx", "seconds_to_code")),
    ],
)
def test_only_a_plain_name_makes_codes_of_numbers(name, kind):
    assert build(table([428, 250, 486], name)).schema.columns[0].kind == kind


def test_a_later_value_may_have_the_unit_of_the_cells_or_of_the_price_list_and_no_other():
    prices = pl.DataFrame({"column": ["x", "age"], "price": [1, 1], "unit": ["°C", None]})
    for column in (trained([36.5, 37.0, 39.0], prices=prices), trained(["36.5 °C", "39 °C"])):
        assert [encode_value(column, raw) for raw in ("37.5 °C", "37,5℃", 37.5)] == [37.5] * 3
        with pytest.raises(InputError, match=r"'99 °F'.*'°C'"):
            encode_value(column, "99 °F")


@pytest.mark.parametrize(
    ("cells", "later"),
    [
        (["chest pain", "Chest_Pain", "fever"], {"chest-pain": 0, "CHESTPAIN": 0, "chest": None}),
        (["Male", "male", "MALE", "female", "F"], {"M": 1, "f": 0, "0": None}),
        (["II", "ii", "Ii", "IV"], {"iv": 1, "I": None}),
        (["AB", "O"], {"ab": 0, "A": None}),
        (["AA", "Aa"], {"AA": 0, "Aa": 1, "aa": None}),
    ],
)
def test_spellings_of_a_category_are_one_where_that_is_beyond_doubt(cells, later):
    schema = build(table(cells)).schema
    assert len(schema.columns[0].categories) == 2
    found = encode_cases(schema, table(list(later)))[: len(later), 0]
    np.testing.assert_array_equal(found, np.array(list(later.values()), dtype=float))


def test_what_training_pooled_is_rare_later_too_but_a_live_slip_is_refused():
    column = replace(trained(["fever", "cough"]), categories=("cough", "fever", RARE))
    np.testing.assert_array_equal(
        [encode_value(column, c) for c in ("gout", RARE, "NA")], [2, 2, nan]
    )
    with pytest.raises(InputError, match="'fever'"):
        encode_value(column, "fevr")


def test_feet_and_inches_are_inches():
    column = trained(["5'6\"", "5' 11\"", "6'", "4 ft 10 in"])
    assert [encode_value(column, cell) for cell in ("5'6\"", "6’1”", "70 in")] == [66, 73, 70]


def test_a_label_has_one_yes_and_one_no_and_no_slips():
    cases = table([1, 2, 5]).with_columns(outcome=pl.Series(["Y", "N"] * 15 + ["yes", "no"] * 15))
    dataset = build(cases)
    assert np.bincount([*dataset.development.labels, *dataset.test.labels]).tolist() == [30, 30]
    cases = table([1, 2, 5])
    cases[6, "outcome"] = "wel"
    with pytest.raises(InputError, match=r"row 7: 'wel'.*'well'"):
        build(cases)
    sites = pl.Series(["gallbladder", "lung"] * 29 + ["bladder"] * 2)
    assert "bladder" in build(cases.with_columns(outcome=sites)).schema.classes


@pytest.mark.parametrize("classes", [("False", "True"), ("0", "1"), ("no", "yes")])
def test_any_yes_and_no_name_the_classes_of_a_later_table(classes):
    for later in ([False, True], [0, 1], [0.0, 1.0], ["N", "Y"]):
        assert indices(pl.Series(later), classes).tolist() == [0, 1]


def test_many_numbers_are_classes_only_if_whole_and_common():
    def read(labels):
        noise = np.random.default_rng(0).normal(size=len(labels))
        return build(pl.DataFrame({"x": noise, "outcome": labels})).schema

    common = np.arange(240) % 12
    assert read(common).numbers is None
    assert read(common / 2).numbers is not None
    with pytest.raises(InputError, match="--task"):
        read(np.append(common, 14))


def test_a_stored_policy_reads_values_as_it_was_trained_to(tmp_path):
    stored = unpack("format3", tmp_path) / "policies" / "rounds"
    columns = Schema.from_json((stored / "schema.json").read_text()).columns
    number = next(column for column in columns if column.kind == "numeric")
    np.testing.assert_array_equal([encode_value(number, c) for c in ("n.d.", 999)], [nan, 999])
    for categories, cells, expected in [
        (("aa", "K"), ["AA", "Aa", "Na"], [0, 0, nan]),
        (("N", "no", "Y", "yes"), ["n", "No", "y", "YES"], [0, 1, 2, 3]),
        (("93%", "250"), ["93%", "250.00"], [0, 1]),
    ]:
        column = replace(number, kind="categorical", categories=categories)
        np.testing.assert_array_equal([encode_value(column, cell) for cell in cells], expected)
