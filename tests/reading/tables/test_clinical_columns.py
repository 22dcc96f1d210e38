"""A price list's `requires`, `minutes`, `unit`, `low` and `high`, and a data set's rounds."""

import numpy as np
import polars as pl
import pytest

from afa.core.errors import InputError
from afa.core.prerequisites import Requirement
from afa.core.schema import Schema
from afa.reading.cells.encoding import encode_value, read_cases
from afa.reading.cells.possible_values import possible_value
from afa.reading.files.sources import read_table
from afa.reading.spec import DatasetSpec
from afa.reading.table_dataset import dataset_from_table
from afa.steps.ingest import load_dataset

PRICES = {"temp": 0, "Na+": 4, "urea": 4, "scan": 30, "biopsy": 50, "bp": 1}
TABLE = pl.DataFrame(
    [
        dict.fromkeys(PRICES, 36 + row / 10) | {"bp": f"{100 + row}/{60 + row}", "y": row % 2}
        for row in range(40)
    ]
)


def read(rounds=None, **columns):
    prices = {"column": list(PRICES), "price": list(PRICES.values())}
    columns["panel"] = {"Na+": "U&E", "urea": "U&E"}
    prices |= {heading: [cells.get(name) for name in PRICES] for heading, cells in columns.items()}
    dataset, notes = dataset_from_table(TABLE, "y", prices=pl.DataFrame(prices), rounds=rounds)
    assert Schema.from_json(dataset.schema.to_json()).to_json() == dataset.schema.to_json()
    return dataset.schema, "\n".join(notes)


@pytest.mark.parametrize("cell", ["scan, U&E", " Scan;u&e;", "scan and U&E", "scan + U&E"])
def test_prerequisites_are_read_however_they_are_parted(cell):
    schema, notes = read(requires={"biopsy": cell, "scan": "Na+", "bp": "none", "urea": "-"})
    assert set(schema.requirements) == {
        Requirement("biopsy", "scan"),
        Requirement("biopsy", "U&E"),
        Requirement("scan", "U&E", "Na+"),
    }
    assert "'biopsy' requires 'scan'" in notes


@pytest.mark.parametrize(
    ("requires", "message"),
    [
        ({"biopsy": "scna"}, "'biopsy' requires 'scna', which is no column.*Did you mean 'scan'"),
        ({"biopsy": "scan or urea"}, "requires 'scan or urea', which is no column"),
        ({"biopsy": "biopsy"}, "'biopsy' requires 'biopsy', so it could never"),
        (
            {"biopsy": "scan", "scan": "urea", "Na+": "biopsy"},
            "'biopsy'.? (which )?requires 'scan'",
        ),
        ({"temp": "scan"}, "'temp' is free"),
    ],
)
def test_an_unknown_name_or_a_cycle_is_refused_by_name(requires, message):
    with pytest.raises(InputError, match=message):
        read(requires=requires)


@pytest.mark.parametrize("cell", ["90", "90 min", "1:30", "1,5 h", "1h30", "1 hour 30 mins."])
def test_minutes_are_read_with_or_without_a_unit(cell):
    minutes = {"Na+": "20", "urea": "45", "scan": cell, "biopsy": "2 days", "bp": "0"}
    assert read(minutes=minutes)[0].minutes == (0, 45, 90, 2880, 0)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"minutes": {"scan": "30-60"}}, "'30-60' is not a number.*Write minutes"),
        ({"minutes": {"scan": "5", "urea": "5", "bp": "0"}}, "no minutes for 'biopsy'"),
        ({"minuts": {"scan": "5"}}, "'minuts'.*Did you mean 'minutes'"),
        ({"minutes": {"scan": "-5"}}, "negative"),
        ({"low": {"temp": "45"}, "high": {"temp": "30"}}, "'temp' it is not below `high`"),
        ({"high": {"temp": "45 °C"}}, "Put its unit in `unit`"),
        ({"high": {"temp": "37.5"}, "unit": {"temp": "°C"}}, "37.6 °C is impossible.*not what is"),
    ],
)
def test_unusable_minutes_and_limits_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        read(**columns)


def test_an_impossible_value_is_refused_with_its_unit_and_a_limit_is_possible():
    limits = {"low": {"temp": "30,1", "bp": "40/20"}, "high": {"temp": "45,1", "bp": "300"}}
    schema, _ = read(Units={"temp": "°C"}, **limits)
    temp, systolic, diastolic = schema.columns[0], *schema.columns[-2:]
    assert [(c.low, c.high) for c in (systolic, diastolic)] == [(40, 300), (20, 300)]
    assert encode_value(temp, possible_value(temp)) == np.float32(30.1)
    assert encode_value(temp, "45.1") == np.float32(45.1) and np.isnan(encode_value(temp, None))
    for raw in (98.6, "98,6"):
        with pytest.raises(InputError, match=r"98.6 °C is impossible.*allows 30.1 to 45.1 °C"):
            encode_value(temp, raw)
    with pytest.raises(InputError, match="'bp', row 1: 10 is impossible"):
        read_cases(schema, read_table(TABLE.head(1).with_columns(bp=pl.lit("120/10"))))


@pytest.mark.parametrize("limits", [("-Inf", "∞", "45"), (-np.inf, np.inf, 45.0)])
def test_infinity_is_no_limit(limits):
    low, high, finite = limits
    temp, sodium, *_ = read(low={"temp": low}, high={"temp": finite, "Na+": high})[0].columns
    assert (temp.low, temp.high, sodium.high) == (None, 45, None)


def test_rounds_are_checked_and_too_few_for_a_prerequisite_are_refused(tmp_path):
    chain = {"biopsy": "scan", "scan": "urea", "urea": "temp"}
    assert read(3, requires=chain)[0].rounds == 3
    with pytest.raises(InputError, match=r"--rounds 2.*'biopsy'"):
        read(2, requires=chain)
    for wrong in (0, 1.5, True, "2"):
        with pytest.raises(InputError, match="rounds"):
            read(wrong)
    (tmp_path / "scans").mkdir()
    with pytest.raises(InputError, match=r"`rounds`.*images"):
        load_dataset(DatasetSpec(data="scans", rounds=2), 0, tmp_path, tmp_path)
