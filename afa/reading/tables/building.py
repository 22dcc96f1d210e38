"""From a labelled table to a split data set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import get_args

import numpy as np

from afa.core.columns import ColumnKind
from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.core.schema import Label, Schema
from afa.core.tasks import TaskName
from afa.reading.tables.budget import settle_budget
from afa.reading.tables.copies import find_copies
from afa.reading.tables.feature_columns import comparable, learn_columns, read_columns
from afa.reading.tables.groups import choose_id_column, id_columns
from afa.reading.tables.labels import labelled_rows, read_labels
from afa.reading.tables.minutes import read_minutes
from afa.reading.tables.missing_codes import MissingCode, declare_missing
from afa.reading.tables.numeric_labels import (
    check_settings,
    cut_into_levels,
    read_numbers,
    settle_task,
)
from afa.reading.tables.pairs import with_both_numbers
from afa.reading.tables.penalty_file import read_penalties
from afa.reading.tables.positive_class import with_positive_class
from afa.reading.tables.possible_values import refuse_impossible, with_possible_values
from afa.reading.tables.price_file import PriceFile, read_price_file
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.requirements import read_requirements
from afa.reading.tables.rounds import with_round_limit
from afa.reading.tables.row_splits import SplitRule, split_rows, straddling_warning
from afa.reading.tables.sources import TableSource, read_table
from afa.reading.tables.spelling import listing, quote
from afa.reading.tables.splitting import TEST, TRAIN
from afa.reading.tables.suspects import is_named_as_person

IMPOSSIBLE_IN_TRAINING = (
    " Correct it, or declare it with --missing. If it is real, widen `low` and `high`: they are "
    "what is possible, not what is normal."
)


def dataset_from_table(
    table: TableSource,
    label: str,
    *,
    prices: TableSource | None = None,
    penalties: TableSource | None = None,
    budget: float | None = None,
    encoding: str | None = None,
    ignore: Iterable[str] = (),
    allow: Iterable[str] = (),
    group: str | None = None,
    columns: Mapping[str, ColumnKind] | None = None,
    missing: Iterable[MissingCode] | None = None,
    positive: Label | None = None,
    sensitivity: float | None = None,
    rounds: int | None = None,
    task: TaskName | None = None,
    error_price: float | None = None,
    width: float | None = None,
    seed: int = 0,
    splits: np.ndarray | None = None,
    test_rows: int = 0,
) -> tuple[Dataset, list[str]]:
    """Also returns notes for the user: how each column was read, and warnings.

    `splits` [rows] is for a table that comes with its own split, and `test_rows` for one that
    ends with an official test file.
    """
    raw = read_table(table, expected=[label], encoding=encoding)
    notes = list(raw.notes)
    label = raw.require(label, "the label")
    group = None if group is None else raw.require(group, "the group")
    if group == label:
        raise raw.error(label, "it cannot be both the label and the group.")
    ignore = [ignore] if isinstance(ignore, str) else ignore
    unused = {label, group, *(raw.require(name, "to be ignored") for name in ignore)}
    kinds = _overrides(raw, columns or {})

    measured = [n for n in raw.columns if n not in unused and not is_named_as_person(n)]
    raw = declare_missing(raw, () if missing is None else missing, label, measured, notes)
    raw = raw.keep(labelled_rows(raw, label, notes))
    task = settle_task(raw, label, task, notes)
    for_classes = {"penalties": penalties, "positive": positive, "sensitivity": sensitivity}
    check_settings(task, for_classes, error_price=error_price, width=width)
    numbers, scale = None, None
    if task == "regression":
        written_as, numbers = read_numbers(raw, label, notes)
        raw, numbers = raw.keep(~np.isnan(numbers)), numbers[~np.isnan(numbers)]
        labels = np.unique(numbers, return_inverse=True)[1]
    else:
        classes, labels = read_labels(raw, label, notes)
    ids = id_columns(raw, label)
    if group is not None:
        blank = raw.cells(group).is_null()
        raw.refuse_first(group, blank, "names no group. Fill it in, or remove the row.")
    elif splits is None and not test_rows:
        group = choose_id_column(raw, ids)
    for name in filter(is_named_as_person, ids):
        if name not in unused and name not in kinds:
            notes.append(f"{quote(name)} is an id, and is left out of the features.")
            unused.add(name)

    found, values = read_columns(raw, [n for n in raw.columns if n not in unused], kinds)
    originals = find_copies(comparable(found, values), labels)
    rule = SplitRule(seed, group, splits, test_rows)
    # Numbers are split as one class, since their levels must not depend on test rows.
    splits, groups = split_rows(raw, labels * (numbers is None), originals, rule, notes)
    if numbers is not None:
        scale, labels = cut_into_levels(raw, written_as, numbers, splits != TEST, notes)
        scale = replace(scale, error_price=error_price, width=width)
        classes = tuple(range(len(scale.means)))
    notes += filter(None, (straddling_warning(raw, name, splits) for name in ids if name != group))
    notes += [
        f"Warning: no training row has the class {quote(classes[index])}, so it cannot be learned."
        for index in np.setdiff1d(labels, labels[splits == TRAIN])
        if scale is None
    ]

    described, values = learn_columns(raw, found, values, kinds, labels, splits != TEST, notes)
    headings = list(dict.fromkeys(column.heading for column in described))
    listed = (
        None if prices is None else read_price_file(prices, raw, headings, notes, encoding=encoding)
    )
    features = listed.features if listed else tuple(Feature(name, (name,)) for name in headings)
    schema = Schema(
        label=label,
        classes=classes,
        features=with_both_numbers(features, described),
        budget=settle_budget(budget, features, priced=prices is not None),
        priced=prices is not None,
        penalties=None
        if penalties is None
        else read_penalties(penalties, classes, notes, encoding=encoding),
        columns=described,
        label_missing=raw.missing.get(label, ()),
        numbers=scale,
    )
    schema = _with_clinical_columns(schema, listed, notes) if listed else schema
    for column, cells in zip(schema.columns, values.T, strict=True):
        refuse_impossible(raw, column.heading, column, cells, IMPOSSIBLE_IN_TRAINING)
    rows = [np.flatnonzero(splits == split) for split in range(len(SPLITS))]
    sizes = ", ".join(f"{len(ids):,} {split}" for ids, split in zip(rows, SPLITS, strict=True))
    notes.append(f"Rows: {sizes}. Budget: {schema.budget:,.10g}.")
    cases = Cases(np.arange(len(labels)), values, labels, groups, numbers)
    dataset = Dataset(schema, *(cases[ids] for ids in rows))
    dataset = with_positive_class(dataset, positive, sensitivity, notes)
    dataset = with_round_limit(dataset, rounds, notes)
    return dataset, warnings_last(notes)


def _with_clinical_columns(schema: Schema, listed: PriceFile, notes: list[str]) -> Schema:
    features, table, row_of = listed
    requirements = read_requirements(table, features, row_of)
    notes += [f"{quote(r.feature)} requires {quote(r.column or r.required)}" for r in requirements]
    minutes = read_minutes(table, features, row_of, notes)
    timed = zip(features, minutes, strict=False)
    notes += [f"Minutes for {quote(feature.name)}: {wait:,.10g}" for feature, wait in timed if wait]
    columns = with_possible_values(table, schema.columns, row_of, notes)
    return replace(schema, requirements=requirements, minutes=minutes, columns=columns)


def warnings_last(notes: list[str]) -> list[str]:
    """There they are seen."""
    return sorted(notes, key=lambda note: note.startswith("Warning"))


def _overrides(table: RawTable, columns: Mapping[str, ColumnKind]) -> dict[str, ColumnKind]:
    for name, kind in columns.items():
        if kind not in get_args(ColumnKind):
            kinds = listing(get_args(ColumnKind))
            raise InputError(f"`columns`: {quote(name)} is {quote(kind)}, not one of {kinds}.")
    return {table.require(name, "named in `columns`"): kind for name, kind in columns.items()}
