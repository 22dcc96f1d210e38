"""A small hospital's records, and ways to look at what afa makes of them."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from afa.core.dataset import Cases
from afa.reading.cells.encoding import decode_value
from afa.reading.table_dataset import dataset_from_table

FIRST_DAY = datetime(2024, 1, 1, 6, 30)
PRICES = pl.DataFrame(
    [
        ("age", 0, None, None, None),
        ("pulse", 0, None, None, None),
        ("sodium", 8, "salts", "blood", 2),
        ("potassium", 8, "salts", "blood", 2),
        ("lactate", 11, None, "blood", 2),
        ("urine", 3, None, None, None),
    ],
    schema=["column", "price", "panel", "group", "group_fee"],
    orient="row",
)
UNITS = {"pulse": "/min", "sodium": "mmol/L", "potassium": "mmol/L", "lactate": "mmol/L"}
HEADINGS = ["stay_id", "test", "value", "unit", "collected", "reported"]


def began(stay):
    return FIRST_DAY + timedelta(hours=13 * stay)


def result(stay, test, value, collected, reported, unit=None):
    """The times are hours from the stay's start."""
    times = (began(stay) + timedelta(hours=hours) for hours in (collected, reported))
    return stay, test, None if value is None else str(value), unit or UNITS.get(test), *times


def frame(rows):
    types = [pl.Int64, pl.String, pl.String, pl.String, pl.Datetime("us"), pl.Datetime("us")]
    return pl.DataFrame(rows, schema=dict(zip(HEADINGS, types, strict=True)), orient="row")


def hospital(count=80, first=()):
    """Cases and results over three days. Stay 0 has just the results `first`."""
    random = np.random.default_rng(0)
    ill = random.random(count) < 0.4
    cases = pl.DataFrame(
        {
            "stay_id": range(count),
            "admitted": [began(stay) for stay in range(count)],
            "discharged_at": [began(stay) + timedelta(days=4) for stay in range(count)],
            "age": random.integers(20, 90, count),
            "outcome": np.where(ill, "ill", "well"),
        }
    )
    rows = [result(0, *row) for row in first]
    for stay in range(1, count):
        for hours in random.integers(0, 72, 7).tolist():
            values = {
                "pulse": round(random.normal(80, 10)),
                "sodium": round(random.normal(140, 4)),
                "potassium": round(random.normal(4, 0.4), 1),
                "lactate": round(random.lognormal(ill[stay], 0.6), 1),
                "urine": random.choice(["clear", "cloudy"]),
            }
            taken = (item for item in values.items() if random.random() < 0.7)
            rows += [result(stay, test, value, hours, hours + 1) for test, value in taken]
    return cases, frame(rows)


def read(cases, results, prices=PRICES, label="outcome", **keys):
    keys = {"at": "24h", "window": "24h"} | keys
    return dataset_from_table(cases, label, results=results, prices=prices, **keys)


def in_order(dataset):
    cases = Cases.join([dataset.train, dataset.validation, dataset.test]).as_recorded
    return cases[cases.ids.argsort()]


def row_of(dataset, row=0):
    """The filled cells as text, and what was billed."""
    cases = in_order(dataset)
    cells = zip(dataset.schema.columns, cases.values[row], strict=True)
    filled = {c.name: decode_value(c, value) for c, value in cells if not np.isnan(value)}
    return {name: text for name, text in filled.items() if name != "age"}, cases.billed[row]


def assert_same_cases(one, other):
    one, other = in_order(one), in_order(other)
    np.testing.assert_allclose(one.values, other.values, rtol=1e-6)
    np.testing.assert_array_equal(one.billed, other.billed)


def note(notes, words):
    (found,) = (line for line in notes if words in line)
    return found
