"""Reading a table whose outcomes are known, by the rules that read the training table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from afa.core.columns import Column, Notation
from afa.core.dataset import Cases
from afa.core.schema import Schema
from afa.evaluation.validation.subgroups import Division, divide
from afa.reading.tables.encoding import encode_column, read_cases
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
    inputs = [column.heading for column in schema.columns]
    whole = read_table(source, expected=[label, *inputs])
    label = whole.require(label, "the label; if it has another name here, give it with --label")
    if label in map(whole.find, inputs):
        raise whole.error(label, "the policy reads it, so it cannot be the label too.")
    # What `--missing` declared for every column in training holds for the other columns too.
    codes = set.intersection(*(set(column.missing) for column in schema.columns))
    for name in filter(None, map(whole.find, by)):
        whole = whole.with_missing(name, tuple(sorted(codes)))
    labels = _labels(whole, label, schema)
    labelled = ~np.isnan(labels)
    if not labelled.any():
        raise whole.error(label, "it is empty, and an evaluation needs known outcomes.")
    table = whole.keep(labelled)
    divisions = divide(table, schema, label, by)
    values, notes = read_cases(schema, table)
    if not labelled.all():
        notes.append(f"The first row without a label is row {whole.rows[labelled.argmin()]}.")
    if schema.numbers:
        cases = replace(Cases.unlabelled(values), ids=table.rows, numbers=labels[labelled])
    else:
        cases = Cases(table.rows, values, labels[labelled].astype(np.int64))
    return LabelledTable(label, cases, len(whole) - len(table), divisions, notes)


def _labels(table: RawTable, name: str, schema: Schema) -> np.ndarray:
    """[rows] of class indices or numbers, with NaN for an empty cell.

    An unknown label is refused: leaving its rows out would bias every figure.
    """
    if schema.numbers:
        return encode_column(table, name, schema.numbers.column, " Correct it, or empty the cell.")
    classes, missing = tuple(map(str, schema.classes)), schema.label_missing
    column = Column(name, "categorical", classes, missing=missing, notation=Notation())
    found = encode_column(table, name, column)
    unknown = (
        np.isnan(found) & table.with_missing(name, missing).cells(name).is_not_null().to_numpy()
    )
    table.refuse_first(
        name,
        unknown,
        f"is not one of the policy's classes, {listing(schema.classes)} ({unknown.sum():,} such "
        "in this column). Correct it, or empty the cell to leave the row out.",
    )
    return found
