"""From a labelled table to a split data set."""

from dataclasses import replace
from typing import Any

import numpy as np

from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.core.sections import with_overrides
from afa.core.tasks import TaskName
from afa.reading.budgets import settle_budget, with_mean_budget
from afa.reading.cells.labels import (
    labelled_rows,
    read_labels,
    read_numeric_label,
    refuse_stray_classes,
    settle_task,
)
from afa.reading.cells.levels import cut_into_levels
from afa.reading.cells.measurements import with_both_numbers
from afa.reading.cells.missing_codes import declare_missing
from afa.reading.cells.possible_values import refuse_impossible, with_possible_values
from afa.reading.cells.spelling import quote
from afa.reading.cells.suspects import Outcomes, is_named_as_person, numbers_the_rows
from afa.reading.feature_columns import Screening, learn_columns, read_columns
from afa.reading.files.sources import TableSource, read_table
from afa.reading.long_form import refuse_long_form, refuse_split_cases
from afa.reading.not_ordered import with_not_ordered
from afa.reading.ordering_rules import with_ordering_rules, with_round_limit
from afa.reading.penalties import read_penalties, with_positive_class
from afa.reading.prices import read_price_file
from afa.reading.records.training import read_records
from afa.reading.scores import learn_scores
from afa.reading.spec import RECORD_KEYS, TableKeys
from afa.reading.splits.copies import find_copies, with_near_copies
from afa.reading.splits.groups import find_patients, without_ids
from afa.reading.splits.shifted import placed_rows, read_split_column, shifted_split
from afa.reading.splits.splitting import TEST, check_splits, split_notes, split_rows
from afa.reading.subgroups import with_subgroups

IMPOSSIBLE_IN_TRAINING = (
    " Correct it, or declare it with --missing. If it is real, widen `low` and `high`: they are "
    "what is possible, not what is normal."
)


def dataset_from_table(
    table: TableSource,
    label: str,
    *,
    results: TableSource | None = None,
    prices: TableSource | None = None,
    penalties: TableSource | None = None,
    seed: int = 0,
    splits: np.ndarray | None = None,
    test_rows: int = 0,
    public: bool = False,
    tested: bool = True,
    **given: Any,
) -> tuple[Dataset, list[str]]:
    """Also returns notes for the user: how each column was read, and warnings.

    `given` are the `TableKeys`. `splits` [rows] is for a table that comes with its own split, and
    `test_rows` for one that ends with an official test file. A `public` table is known to have a
    row per case, and keeps its values as published. If not `tested`, the test rows will train too.
    """
    keys = with_overrides(TableKeys, {}, given, "How to read the table")
    raw = read_table(table, expected=[label], encoding=keys.encoding)
    recorded = None
    if results is None:
        keys.refuse(RECORD_KEYS, "records: give the table that has a row per result as --results.")
    else:
        recorded = read_records(raw, label, results, prices, keys)
        raw, prices, keys = recorded.joined.table, recorded.prices, recorded.keys
    notes = list(raw.notes)
    label = raw.require(label, "the label")
    group = None if keys.group is None else raw.require(keys.group, "the group")
    if group == label:
        raise raw.error(label, "it cannot be both the label and the group.")
    split_by = None if keys.split_by is None else raw.require(keys.split_by, "to split by")
    scored = list(dict.fromkeys(raw.require(name, "to compare with") for name in keys.compare))
    if label in (split_by, *scored):
        raise raw.error(label, "it is the label, so --split-by and --compare cannot name it.")
    unused = {
        label,
        group,
        split_by,
        *scored,
        *(raw.require(name, "to be ignored") for name in keys.ignore),
    }
    allow = {raw.require(name, "to be allowed") for name in keys.allow}
    kinds = {raw.require(name, "named in `columns`"): kind for name, kind in keys.columns.items()}
    names = [name for name in raw.columns if name not in unused]

    # The label, and the rows that have one.
    measured = [name for name in names if not is_named_as_person(name)]
    divided = [raw.require(name, "to make subgroups by") for name in keys.by]
    measured = list(dict.fromkeys(filter(None, [*measured, split_by, *scored, *divided])))
    raw = declare_missing(raw, keys.missing, label, measured, notes)
    refuse_split_cases(raw, label, [name for name in names if name not in allow])
    raw = raw.keep(labelled_rows(raw, label, notes))
    if split_by:
        raw = raw.keep(placed_rows(raw, split_by, notes))
    task = settle_task(raw, label, keys.task, notes)
    _refuse_other_task(task, keys, has_penalties=penalties is not None)
    numbers, scale = None, None
    if task == "regression":
        written_as, numbers = read_numeric_label(raw, label, notes, allowed=label in allow)
        raw, numbers = raw.keep(~np.isnan(numbers)), numbers[~np.isnan(numbers)]
        labels = np.unique(numbers, return_inverse=True)[1]
    else:
        classes, labels = read_labels(raw, label, notes)
        if label not in allow:
            refuse_stray_classes(raw, label, classes, labels)

    # Which rows belong together, and the split.
    patients = find_patients(raw, group, skip=[label, *allow, *scored])
    names = without_ids(raw, names, patients, allow, notes)
    refuse_long_form(raw, [name for name in names if name not in allow], patients)
    grouped = patients is not None and (group is not None or patients.repeats)
    found, values = read_columns(raw, names, kinds)
    compared = [j for j, column in enumerate(found) if not numbers_the_rows(column, values[:, j])]
    originals = find_copies(values, compared, labels)
    if recorded:
        originals = np.where(recorded.distinct(raw), originals, np.arange(len(raw)))
    # Numbers are split as one class, since their levels must not depend on test rows.
    strata = labels * (numbers is None)
    if group is None and not public and not (patients and patients.are_people):
        measurements = [values[:, j] for j in compared if found[j].kind == "numeric"]
        originals = with_near_copies(raw.name, measurements, originals, strata.max() + 1)
    splits, groups = split_rows(
        strata, originals, seed, patients=patients, published=splits, test_rows=test_rows
    )
    shift = None
    if split_by:
        by = read_split_column(raw, split_by, kinds.get(split_by))
        splits, shift = shifted_split(
            raw, by, labels=strata, groups=groups, at_random=splits, seed=seed, tested=tested
        )
        notes.append(f"{shift} {quote(split_by)} is not a feature.")
    check_splits(raw.name, strata, splits, patients, originals)
    notes += split_notes(splits, patients, originals, public or bool(shift))

    # What is learned of the label and the columns, in which test rows have no say.
    learnable = splits != TEST
    outcomes = Outcomes(labels, np.arange(len(raw)) if groups is None else groups, numbers)
    screening = Screening(
        learnable,
        outcomes[learnable],
        declared=kinds,
        allow=allow,
        grouped=grouped,
        public=public,
        computed=recorded.records.clocks if recorded else (),
    )
    if numbers is not None:
        scale, labels = cut_into_levels(raw, written_as, numbers, learnable, notes)
        scale = replace(scale, error_price=keys.error_price, width=keys.width)
        classes = tuple(range(len(scale.means)))
    described, values, summaries = learn_columns(raw, found, values, screening, notes)

    # What features and errors cost.
    headings = list(dict.fromkeys(column.heading for column in described))
    listed = None
    if prices is not None:
        listed = read_price_file(prices, raw, headings, notes, keys.encoding)
    features = listed.features if listed else tuple(Feature(name, (name,)) for name in headings)
    schema = Schema(
        label=label,
        classes=classes,
        features=with_both_numbers(features, described),
        budget=settle_budget(keys.budget, features, priced=prices is not None),
        priced=prices is not None,
        columns=described,
        label_missing=raw.missing.get(label, ()),
        numbers=scale,
        group=patients.columns[0] if patients and grouped else None,
    )
    if penalties is not None:
        schema = replace(schema, penalties=read_penalties(penalties, classes, notes, keys.encoding))
    if listed:
        limited = with_possible_values(listed.table, schema.columns, listed.row_of, notes)
        schema = with_ordering_rules(replace(schema, columns=limited), listed, notes)
    if keys.rounds:
        schema = with_round_limit(schema, keys.rounds, notes)
    for column, cells in zip(schema.columns, values.T, strict=True):
        refuse_impossible(raw, column.heading, column, cells, IMPOSSIBLE_IN_TRAINING)

    rows = [np.flatnonzero(splits == split) for split in range(len(SPLITS))]
    cases = Cases(np.arange(len(labels)), values, labels, groups, numbers)
    if scored:
        scores, known = learn_scores(
            raw, scored, schema, labels=labels, screening=screening, kinds=kinds, notes=notes
        )
        schema, cases = replace(schema, compared=scores), replace(cases, scores=known)
    train, validation, test = (cases[ids] for ids in rows)
    dataset = Dataset(schema, train, validation, test)
    dataset = with_not_ordered(dataset, listed, keys, allow, notes)
    sizes = ", ".join(f"{len(ids):,} {split}" for ids, split in zip(rows, SPLITS, strict=True))
    notes.append(f"Rows: {sizes}. Budget: {dataset.schema.budget:,.10g}.")
    if recorded:
        dataset = recorded.complete(dataset, raw)
        summaries, notes = recorded.summaries + recorded.brief(summaries), recorded.brief(notes)
    dataset = with_mean_budget(dataset, keys.mean_budget, notes)
    dataset = with_positive_class(dataset, keys.positive, keys.sensitivity, notes)
    if divided:
        dataset = with_subgroups(dataset, raw, divided, kinds=kinds, notes=notes)
    notes.sort(key=lambda note: note.startswith("Warning"))  # last, where they are seen
    return replace(dataset, notes=tuple(notes), shift=shift), summaries + notes


def _refuse_other_task(task: TaskName, keys: TableKeys, has_penalties: bool) -> None:
    if task == "classification":
        reason = "a label that is a number, and this one is classes. Leave it out, or give"
        keys.refuse(("error_price", "width"), f"{reason} --task regression.")
        return
    reason = (
        "classes, and this label is a number. Leave it out: --error-price gives each unit of "
        "error a price, and --width stops a case once it is sure enough."
    )
    if has_penalties:
        raise InputError(f"`penalties` is for {reason}")
    keys.refuse(("positive", "sensitivity"), reason)
