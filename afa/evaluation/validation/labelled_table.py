"""Reading a table whose outcomes are known, by the rules that read the training table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afa.core.dataset import Cases
from afa.core.schema import Schema
from afa.evaluation.validation.subgroups import Division, divide
from afa.reading.tables.categories import indices
from afa.reading.tables.encoding import encode_cases, unseen_warning
from afa.reading.tables.labels import labelled_rows
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.sources import TableSource, read_table
from afa.reading.tables.spelling import listing


@dataclass(frozen=True)
class LabelledTable:
    label: str
    cases: Cases  # the rows that have a label; ids are the numbers by which the user finds them
    unlabelled: int
    divisions: list[Division]
    notes: list[str]  # how the table was read


def read_labelled(
    schema: Schema, source: TableSource, label: str | None, by: Sequence[str]
) -> LabelledTable:
    label = schema.label if label is None else label
    inputs = [column.name for column in schema.columns]
    whole = read_table(source, expected=[label, *inputs])
    label = whole.require(label, "the label; if it has another name here, give it with --label")
    if label in map(whole.find, inputs):
        raise whole.error(label, "the policy reads it, so it cannot be the label too.")
    notes = list(whole.notes)
    table = whole.keep(labelled_rows(whole, label, notes))
    if len(table) == 0:
        raise whole.error(label, "it is empty, and an evaluation needs known outcomes.")
    labels = _labels(table, label, schema)
    divisions = divide(table, schema, label, by)
    values = encode_cases(schema, table)
    for column, encoded in zip(schema.columns, values.T, strict=True):
        name = table.require(column.name, "the policy uses it")
        notes += filter(None, [unseen_warning(table, name, column, encoded)])
    cases = Cases(table.rows, values, labels)
    return LabelledTable(label, cases, len(whole) - len(table), divisions, notes)


def _labels(table: RawTable, name: str, schema: Schema) -> np.ndarray:
    """[rows] int64. An unknown label is refused: leaving its rows out would bias every figure."""
    found = indices(table.cells(name), tuple(map(str, schema.classes)))
    unknown = np.isnan(found)
    table.refuse_first(
        name,
        unknown,
        f"is not one of the policy's classes, {listing(schema.classes)} ({unknown.sum():,} such "
        "in this column). Correct it, or empty the cell to leave the row out.",
    )
    return found.astype(np.int64)
