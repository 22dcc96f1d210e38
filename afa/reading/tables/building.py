"""From a labelled table to a split data set."""

from collections.abc import Iterable, Mapping
from typing import get_args

import numpy as np

from afa.core.columns import Column, ColumnKind
from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.reading.tables.budget import settle_budget
from afa.reading.tables.categories import Categories
from afa.reading.tables.encoding import encode_column, unseen_warning
from afa.reading.tables.groups import find_id_column, read_groups
from afa.reading.tables.kinds import guess_kind
from afa.reading.tables.labels import labelled_rows, read_labels
from afa.reading.tables.limits import MAX_CATEGORIES
from afa.reading.tables.penalty_file import read_penalties
from afa.reading.tables.price_file import read_prices
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.sources import TableSource, read_table
from afa.reading.tables.spelling import listing, quote
from afa.reading.tables.splitting import TEST, TRAIN, split_by_class, split_by_group
from afa.reading.tables.suspects import is_free_text, suspicion

_OVERRIDE = " Correct it, ignore the column, or make it categorical under `columns`."


def dataset_from_table(
    table: TableSource,
    label: str,
    *,
    prices: TableSource | None = None,
    penalties: TableSource | None = None,
    budget: float | None = None,
    ignore: Iterable[str] = (),
    group: str | None = None,
    columns: Mapping[str, ColumnKind] | None = None,
    seed: int = 0,
    splits: np.ndarray | None = None,
) -> tuple[Dataset, list[str]]:
    """Also returns notes for the user: how each column was read, and warnings.

    `splits` [rows] is for a table that comes with its own split.
    """
    raw = read_table(table, expected=[label])
    notes = list(raw.notes)
    label = raw.require(label, "the label")
    group = None if group is None else raw.require(group, "the group")
    if group == label:
        raise raw.error(label, "it cannot be both the label and the group.")
    ignore = [ignore] if isinstance(ignore, str) else ignore
    unused = {label, group, *(raw.require(name, "to be ignored") for name in ignore)}
    kinds = _overrides(raw, columns or {})

    raw = raw.keep(labelled_rows(raw, label, notes))
    classes, labels = read_labels(raw, label, notes)
    groups = None
    if splits is None:
        splits, groups = _split(raw, label, labels, group, seed, notes)
    _check_splits(raw, labels, splits, group)
    notes += [
        f"Warning: no training row has the class {quote(classes[index])}, so it cannot be learned."
        for index in np.setdiff1d(labels, labels[splits == TRAIN])
    ]

    names = [name for name in raw.columns if name not in unused]
    described, values = _read_columns(raw, names, kinds, labels, splits != TEST, notes)
    if prices is None:
        features = tuple(Feature(column.name, (column.name,)) for column in described)
    else:
        features = read_prices(prices, raw, [column.name for column in described], notes)
    schema = Schema(
        label=label,
        classes=classes,
        features=features,
        budget=settle_budget(budget, features, priced=prices is not None),
        priced=prices is not None,
        penalties=None if penalties is None else read_penalties(penalties, classes),
        columns=described,
    )
    rows = [np.flatnonzero(splits == split) for split in range(len(SPLITS))]
    sizes = ", ".join(f"{len(ids):,} {split}" for ids, split in zip(rows, SPLITS, strict=True))
    notes.append(f"Rows: {sizes}. Budget: {schema.budget:,.10g}.")
    notes.sort(key=lambda note: note.startswith("Warning"))  # last, where they are seen
    cases = Cases(np.arange(len(labels)), values, labels, groups)
    return Dataset(schema, *(cases[ids] for ids in rows)), notes


def _overrides(table: RawTable, columns: Mapping[str, ColumnKind]) -> dict[str, ColumnKind]:
    for name, kind in columns.items():
        if kind not in get_args(ColumnKind):
            kinds = listing(get_args(ColumnKind))
            raise InputError(f"`columns`: {quote(name)} is {quote(kind)}, not one of {kinds}.")
    return {table.require(name, "named in `columns`"): kind for name, kind in columns.items()}


def _split(
    table: RawTable, label: str, labels: np.ndarray, group: str | None, seed: int, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's split; and its group, if any rows share one."""
    if group is not None:
        blank = table.cells(group).is_null()
        table.refuse_first(group, blank, "names no group. Fill it in, or remove the row.")
    elif (group := find_id_column(table, label)) is None:
        notes.append(
            "Rows are split by position, so add new ones at the end. To sort or insert rows, "
            "name an id column with --group."
        )
        return split_by_class(labels, seed), None
    notes.append(f"Rows are split by {quote(group)}, so they may be sorted, added and edited.")
    groups, names = read_groups(table, group)
    return split_by_group(labels, groups, names, seed), groups if len(names) < len(table) else None


def _check_splits(
    table: RawTable, labels: np.ndarray, splits: np.ndarray, group: str | None
) -> None:
    if any(len(np.unique(labels[splits == split])) < 2 for split in range(len(SPLITS))):
        units = "rows" if group is None else f"groups ({quote(group)})"
        raise InputError(
            f"{table.name} has too few {units} to train, validate and test on. At least two "
            f"classes need three {units} each."
        )


def _read_columns(
    table: RawTable,
    names: list[str],
    kinds: dict[str, ColumnKind],
    labels: np.ndarray,
    learnable: np.ndarray,
    notes: list[str],
) -> tuple[tuple[Column, ...], np.ndarray]:
    """The usable columns and their values [rows, columns]. `learnable` marks all but test rows."""
    columns: list[Column] = []
    values = np.empty((len(table), len(names)), dtype=np.float32)
    for name in names:
        column = _describe(table, name, kinds.get(name), learnable, notes)
        if column is None:
            continue
        encoded = encode_column(table, name, column, _OVERRIDE)
        if np.isnan(encoded[learnable]).all():
            notes.append(f"Warning: {quote(name)} is left out: it has no value to learn from.")
            continue
        notes.append(_summary(column, encoded))
        doubts = (
            suspicion(column, encoded[learnable], labels[learnable]),
            unseen_warning(table, name, column, encoded),
        )
        notes += filter(None, doubts)
        values[:, len(columns)] = encoded
        columns.append(column)
    if not columns:
        raise InputError(f"{table.name} has no usable column beside the label.")
    return tuple(columns), values[:, : len(columns)]


def _describe(
    table: RawTable, name: str, given: ColumnKind | None, learnable: np.ndarray, notes: list[str]
) -> Column | None:
    kind = given or guess_kind(table, name)
    if kind != "categorical":
        return Column(name, kind)
    cells = table.cells(name).filter(learnable).drop_nulls()
    if given is None and is_free_text(cells.n_unique(), len(cells)):
        notes.append(f"Warning: {quote(name)} looks like an id or free text, and is left out.")
        return None
    categories = Categories.of(cells)
    if len(categories.spellings) > MAX_CATEGORIES:
        raise table.error(
            name,
            f"it has more than {MAX_CATEGORIES:,} categories, the limit. Merge some, or name it "
            "with --ignore or --group.",
        )
    if categories.merged:
        notes.append(f"In {quote(name)}, spellings such as {listing(categories.merged)} are one.")
    return Column(name, kind, categories.names)


def _summary(column: Column, values: np.ndarray) -> str:
    categories = f" ({listing(column.categories, 6)})" if column.categories else ""
    missing = np.isnan(values).sum()
    gaps = f", {missing:,} missing" if missing else ""
    return f"Column {quote(column.name)}: {column.kind}{categories}{gaps}"
