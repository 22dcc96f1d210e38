"""A small clinic, and ways to compare what is read from it."""

import datetime

import numpy as np
import polars as pl

from afa.core.schema import Schema
from afa.reading.cells.encoding import read_cases
from afa.reading.files.sources import read_table
from afa.reading.table_dataset import dataset_from_table


def clinic(rows=40):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 600, rows)
    return pl.DataFrame(
        {
            "age": pl.Series(rng.integers(20, 90, rows)).scatter(3, None),
            "size µm": rng.normal(5, 2, rows).round(2),
            "ward": rng.choice(["east", "Zürich", "north, upper"], rows),
            "smoker": rng.choice(["yes", "no"], rows),
            "seen": [datetime.date(2023, 1, 1) + datetime.timedelta(int(day)) for day in days],
            "outcome": rng.choice(["well", "ill"], rows),
        }
    )


def write(folder, text, name="table.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


def build(source, **options):
    return dataset_from_table(source, "outcome", **options)[0]


def notes(source, **options):
    return "\n".join(dataset_from_table(source, "outcome", **options)[1])


def encode_cases(schema, source):
    table = read_table(source, expected=[column.heading for column in schema.columns])
    return read_cases(schema, table)[0]


def in_row_order(dataset):
    splits = (dataset.train, dataset.validation, dataset.test)
    order = np.concatenate([cases.ids for cases in splits]).argsort()
    return np.concatenate([cases.values for cases in splits])[order]


def assert_same(one, other):
    assert one.schema == other.schema
    for split in ("train", "validation", "test"):
        for field in ("ids", "values", "labels"):
            np.testing.assert_array_equal(
                getattr(getattr(one, split), field), getattr(getattr(other, split), field)
            )


def table(cells, name="x"):
    """The cells over and over, beside a column that makes each row differ."""
    rows = range(max(60, len(cells)))
    return pl.DataFrame(
        {
            name: [cells[row % len(cells)] for row in rows],
            "age": [20.5 + row for row in rows],
            "outcome": np.random.default_rng(0).permutation(np.resize(["well", "ill"], len(rows))),
        }
    )


def trained(cells, **options):
    """The column, as a saved policy has it."""
    return Schema.from_json(build(table(cells), **options).schema.to_json()).columns[0]


MANY = {str(number): number for number in range(10, 40)}
