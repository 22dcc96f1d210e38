"""`--compare`: reading scores that the hospital already has. They are never features."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from afa.core.layouts import Column, ColumnKind
from afa.core.schema import Schema
from afa.reading.cells.encoding import encode_column, unseen_cells
from afa.reading.cells.kinds import describe, with_categories
from afa.reading.cells.missing_codes import with_far_codes
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import listing, quote
from afa.reading.feature_columns import Screening

FEWEST_SCORED = 10  # rows to set a threshold on
_FIX = " Correct it, or name it with --missing if it stands for no value."


def learn_scores(
    table: RawTable,
    names: list[str],
    schema: Schema,
    *,
    labels: np.ndarray,
    screening: Screening,
    kinds: Mapping[str, ColumnKind],
    notes: list[str],
) -> tuple[tuple[Column, ...], np.ndarray]:
    """How each is written, and their values [rows, scores], with NaN for a gap."""
    columns, scores = [], np.empty((len(table), len(names)))
    learnable = screening.learnable
    for index, name in enumerate(names):
        column = _describe(table, name, schema, kinds.get(name), learnable)
        values = _encode(table, name, column).copy()
        if column.kind == "numeric" and name not in screening.allow:
            column = with_far_codes(table, column, values, learnable, notes)
        scored = learnable & ~np.isnan(values)
        varied = min(len(np.unique(cells[scored])) for cells in (values, labels)) > 1
        if scored.sum() < FEWEST_SCORED or not varied:
            raise table.error(
                name,
                f"to be compared, it needs a value in {FEWEST_SCORED} training or validation "
                "rows, among which both it and the label vary.",
            )
        notes.append(
            f"{quote(name)} is set beside the policy, and is not a feature. "
            f"{np.count_nonzero(~np.isnan(values)):,} of {len(table):,} rows have it."
        )
        columns.append(column)
        scores[:, index] = values
    return tuple(columns), scores


def read_scores(table: RawTable, schema: Schema, notes: list[str]) -> np.ndarray | None:
    """Of new cases: [rows, scores], or None if the policy has none. A table may lack any."""
    scores = np.full((len(table), len(schema.compared)), np.nan)
    for index, column in enumerate(schema.compared):
        if name := table.find(column.name):
            scores[:, index] = _encode(table, name, column)
        else:
            notes.append(f"The table has no column {quote(column.name)} to compare with.")
    return scores if schema.compared else None


def _describe(
    table: RawTable, name: str, schema: Schema, kind: ColumnKind | None, learnable: np.ndarray
) -> Column:
    if not (schema.is_binary or schema.numbers):  # no one number ranks more than two classes
        column = describe(table, name, "categorical")[0]
        return replace(column, categories=tuple(map(str, schema.classes)))
    column = with_categories(describe(table, name, kind)[0], table.cells(name).filter(learnable))
    if column.kind == "date" or column.form == "first_of_pair" or len(column.categories) > 2:
        raise table.error(
            name,
            "--compare takes a number or a flag of two values. Write grades as numbers, such as "
            "1 for low and 3 for high.",
        )
    return column


def _encode(table: RawTable, name: str, column: Column) -> np.ndarray:
    table.refuse_first(
        name,
        unseen_cells(table, name, column),
        f"is none of {listing(column.categories)}. A column to compare with holds a flag's two "
        "values or, with more than two classes, the class that is decided today.",
    )
    return encode_column(table, name, column, _FIX)
