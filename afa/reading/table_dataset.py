"""From a labelled table to a split data set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import get_args

import numpy as np

from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.errors import InputError
from afa.core.layouts import ColumnKind
from afa.core.prices import Feature
from afa.core.schema import Label, Schema
from afa.core.tasks import TaskName
from afa.reading.cells.labels import (
    check_settings,
    cut_into_levels,
    labelled_rows,
    read_labels,
    read_numbers,
    refuse_stray_classes,
    settle_task,
)
from afa.reading.cells.measurements import with_both_numbers
from afa.reading.cells.missing_codes import MissingCode, declare_missing
from afa.reading.cells.possible_values import refuse_impossible, with_possible_values
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import listing, quote
from afa.reading.cells.suspects import Outcomes, is_named_as_person
from afa.reading.feature_columns import (
    Screening,
    comparable,
    learn_columns,
    measurements,
    read_columns,
)
from afa.reading.files.sources import TableSource, read_table
from afa.reading.ordering_rules import read_minutes, read_requirements, with_round_limit
from afa.reading.penalties import read_penalties, with_positive_class
from afa.reading.prices import PriceFile, read_price_file, settle_budget
from afa.reading.splits.copies import find_copies, with_near_copies
from afa.reading.splits.groups import (
    find_patients,
    refuse_long_form,
    refuse_split_cases,
    without_ids,
)
from afa.reading.splits.splitting import TEST, SplitRule, split_rows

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
    public: bool = False,
) -> tuple[Dataset, list[str]]:
    """Also returns notes for the user: how each column was read, and warnings.

    `splits` [rows] is for a table that comes with its own split, and `test_rows` for one that
    ends with an official test file. A `public` table is known to have a row per case, and keeps its
    values as published.
    """
    raw = read_table(table, expected=[label], encoding=encoding)
    notes = list(raw.notes)
    label = raw.require(label, "the label")
    group = None if group is None else raw.require(group, "the group")
    if group == label:
        raise raw.error(label, "it cannot be both the label and the group.")
    unused = {label, group, *_named(raw, ignore, "to be ignored")}
    allow = _named(raw, allow, "to be allowed")
    kinds = _overrides(raw, columns or {})
    names = [name for name in raw.columns if name not in unused]

    measured = [name for name in names if not is_named_as_person(name)]
    raw = declare_missing(raw, () if missing is None else missing, label, measured, notes)
    refuse_split_cases(raw, label, [name for name in names if name not in allow])
    raw = raw.keep(labelled_rows(raw, label, notes))
    task = settle_task(raw, label, task, notes)
    for_classes = {"penalties": penalties, "positive": positive, "sensitivity": sensitivity}
    check_settings(task, for_classes, error_price=error_price, width=width)
    numbers, scale = None, None
    if task == "regression":
        written_as, numbers = read_numbers(raw, label, notes, allowed=label in allow)
        raw, numbers = raw.keep(~np.isnan(numbers)), numbers[~np.isnan(numbers)]
        labels = np.unique(numbers, return_inverse=True)[1]
    else:
        classes, labels = read_labels(raw, label, notes)
        if label not in allow:
            refuse_stray_classes(raw, label, classes, labels)

    patients = find_patients(raw, group, skip=[label, *allow])
    names = without_ids(raw, names, patients, allow, notes)
    refuse_long_form(raw, [name for name in names if name not in allow], patients)
    grouped = patients is not None and (group is not None or patients.repeats)
    found, values = read_columns(raw, names, kinds)
    originals = find_copies(comparable(found, values), labels)
    # Numbers are split as one class, since their levels must not depend on test rows.
    strata = labels * (numbers is None)
    if group is None and not public and not (patients and patients.are_people):
        originals = with_near_copies(
            raw.name, measurements(found, values), originals, strata.max() + 1
        )
    rule = SplitRule(seed=seed, patients=patients, published=splits, test_rows=test_rows)
    splits, groups = split_rows(raw, strata, originals, rule, notes)

    learnable = splits != TEST
    outcomes = Outcomes(labels, np.arange(len(raw)) if groups is None else groups, numbers)
    screening = Screening(
        learnable, outcomes[learnable], declared=kinds, allow=allow, grouped=grouped, public=public
    )
    if numbers is not None:
        scale, labels = cut_into_levels(raw, written_as, numbers, learnable, notes)
        scale = replace(scale, error_price=error_price, width=width)
        classes = tuple(range(len(scale.means)))
    described, values, summaries = learn_columns(raw, found, values, screening, notes)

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
        group=patients.columns[0] if patients and grouped else None,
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
    notes = warnings_last(notes)
    return replace(dataset, notes=tuple(notes)), summaries + notes


def _with_clinical_columns(schema: Schema, listed: PriceFile, notes: list[str]) -> Schema:
    features, table, row_of = listed
    requirements = read_requirements(table, features, row_of)
    notes += [f"{quote(r.feature)} requires {quote(r.column or r.required)}" for r in requirements]
    minutes = read_minutes(table, features, row_of, notes)
    columns = with_possible_values(table, schema.columns, row_of, notes)
    return replace(schema, requirements=requirements, minutes=minutes, columns=columns)


def warnings_last(notes: list[str]) -> list[str]:
    """There they are seen."""
    return sorted(notes, key=lambda note: note.startswith("Warning"))


def _named(table: RawTable, names: Iterable[str], role: str) -> set[str]:
    return {table.require(name, role) for name in ([names] if isinstance(names, str) else names)}


def _overrides(table: RawTable, columns: Mapping[str, ColumnKind]) -> dict[str, ColumnKind]:
    for name, kind in columns.items():
        if kind not in get_args(ColumnKind):
            kinds = listing(get_args(ColumnKind))
            raise InputError(f"`columns`: {quote(name)} is {quote(kind)}, not one of {kinds}.")
    return {table.require(name, "named in `columns`"): kind for name, kind in columns.items()}
