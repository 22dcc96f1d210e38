"""Reading a table by the rules of training, running a policy on it, and measuring that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.layouts import Column, Notation
from afa.core.privacy import FEWEST_SHOWN
from afa.core.saved_method import SavedMethod
from afa.core.schema import Schema
from afa.metrics.baselines import baselines_of
from afa.metrics.drift import compare_columns
from afa.metrics.flags import (
    Flag,
    calibration_flags,
    gravest_first,
    in_most_draws,
    named,
    overlap_flags,
    size_flags,
    spend_flags,
    support_flags,
)
from afa.metrics.intervals import Groups
from afa.metrics.measure import Performance, calibration_bins, decision_curve, measure, run_policy
from afa.metrics.pooling import pooled
from afa.metrics.subgroups import subgroup_flags
from afa.metrics.support import support_of
from afa.metrics.target import check_target, in_every_subgroup, target_flags
from afa.metrics.validation import Validation
from afa.models.tables.filling import filled, gaps_of
from afa.reading.cells.encoding import encode_column, unseen_cells
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import Names, close_match, listing
from afa.reading.files.sources import TableSource, read_table
from afa.reading.records.joined import join_for_policy
from afa.reading.scores import read_scores
from afa.reading.splits.groups import FEWEST_PEOPLE, find_patients
from afa.reading.subgroups import Division, divide
from afa.running.limits import within
from afa.running.unusual import read_checked


@dataclass(frozen=True)
class LabelledTable:
    label: str | None  # None without outcomes: then `cases` are all rows, with dummy labels
    group: tuple[str, ...]  # the columns behind `cases.groups`
    cases: Cases  # the rows that have a label; ids are the numbers by which the user finds them
    unlabelled: int
    divisions: list[Division]
    notes: list[str]  # how the table was read


def read_labelled(
    method: SavedMethod,
    source: TableSource,
    *,
    label: str | None = None,
    by: str | Sequence[str] = (),
    group: str | None = None,
    allow: str | Sequence[str] = (),
    encoding: str | None = None,
    results: TableSource | None = None,
    outcomes: Literal["required", "optional", "ignored"] = "required",
) -> LabelledTable:
    """`label` and `group` default to the policy's. `by` adds to its columns for subgroups."""
    schema = method.schema
    if not schema.columns:
        raise InputError(
            "this policy is for images, and only a policy for tables can be evaluated on a table; "
            "run it on images with `afa predict`"
        )
    by, allow = ([names] if isinstance(names, str) else names for names in (by, allow))
    is_named, label = label is not None, schema.label if label is None else label
    inputs = [column.heading for column in schema.columns]
    whole = read_table(source, expected=[label, *inputs], encoding=encoding)
    if joined := join_for_policy(schema, whole, results, encoding):
        whole = joined.table
    others = set(whole.columns) - set(map(whole.find, inputs))
    if outcomes == "required" or is_named or whole.find(label) or close_match(label, others):
        role = "the label: give its name with --label, or add it empty if no outcome is known"
        label = whole.require(label, role)
    if label in map(whole.find, inputs):
        raise whole.error(label, "the policy reads it, so it cannot be the label too.")
    by = [*filter(whole.find, (own.column.heading for own in schema.by)), *by]
    # What `--missing` declared for every column in training holds for the other columns too.
    codes = set.intersection(*(set(column.missing) for column in schema.columns))
    for name in filter(None, map(whole.find, by)):
        whole = whole.with_missing(name, tuple(sorted(codes)))
    labels = np.full(len(whole), np.nan)
    if outcomes != "ignored" and whole.find(label):
        labels = _labels(whole, label, schema)
    has_outcomes = not np.isnan(labels).all()
    if outcomes == "required" and not has_outcomes:
        raise whole.error(label, "it is empty, and known outcomes are needed.")
    labelled = ~np.isnan(labels) | (not has_outcomes)
    table = whole.keep(labelled)
    skip = {
        label,
        *filter(None, map(table.find, [*inputs, *allow, *(c.name for c in schema.compared)])),
    }
    group_columns, groups = _patients(table, schema, group, skip)
    if joined and groups is None:  # too few cases for their ids to be known as such
        group_columns, groups = _patients(table, schema, joined.key, skip)
    divided = {division.column: division for division in divide(table, schema, label, by)}
    divisions = [division.shown(groups) for division in divided.values()]
    values, notes = read_checked(method, table, allow)
    if not labelled.all():
        notes.append(f"The first row without a label is row {whole.rows[labelled.argmin()]}.")
    cases = replace(Cases.unlabelled(values), ids=table.rows, groups=groups)
    cases = replace(cases, scores=read_scores(table, schema, notes))
    if schema.by:
        members = np.full((len(table), len(schema.by)), -1)
        for index, own in enumerate(schema.by):
            if heading := table.find(own.column.heading):
                members[:, index] = divided[heading].among(own.names)
        cases = replace(cases, subgroups=members)
    if joined:
        cases = replace(cases, billed=joined.billed(schema, table, values))
    if has_outcomes:
        cases = schema.task.with_truth(cases, labels[labelled])
    cases = filled(schema, cases, unreadable=_unseen(schema, table))
    cases = schema.task.with_truth(cases, np.nan_to_num(labels[labelled]))
    if never := [c.name for c in np.array(schema.columns)[gaps_of(schema, cases).all(axis=0)]]:
        notes.append(f"No row has {listing(never)}: the figures are for a hospital without it.")
    unlabelled = len(whole) - len(table)
    return LabelledTable(
        label if has_outcomes else None, group_columns, cases, unlabelled, divisions, notes
    )


def _unseen(schema: Schema, table: RawTable) -> np.ndarray:
    """[rows, width]: the categories that training never saw."""
    unseen = np.zeros((len(table), schema.width), dtype=bool)
    for slot, column in enumerate(schema.columns if schema.not_ordered else ()):
        if name := table.find(column.heading):
            unseen[:, slot] = unseen_cells(table, name, column)
    return unseen


def _patients(
    table: RawTable, schema: Schema, group: str | None, skip: set[str]
) -> tuple[tuple[str, ...], Groups]:
    """The columns that name patients with several rows, and each row's patient."""
    trained = table.find(schema.group) if schema.group else None
    if group is None and trained and trained not in skip:
        # So few values, as one hospital's table has of `site`, are no patients.
        group = trained if table.cells(trained).n_unique() >= FEWEST_PEOPLE else None
    patients = find_patients(table, group, skip)
    return (patients.columns, patients.groups) if patients and patients.repeats else ((), None)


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


def validate(
    method: SavedMethod, name: str, table: LabelledTable, budget: float | None = None
) -> Validation:
    """`budget` defaults to the policy's."""
    method, budget = within(method, budget, None)
    schema, profile, cases = method.schema, method.profile, table.cases
    draws = [run_policy(method, budget, draw) for draw in cases.draws]

    def measured(rows: np.ndarray) -> Performance:
        return pooled([measure(one[rows], table.label is not None) for one in draws])

    decided, overall = draws[0], measured(np.ones(len(cases), dtype=bool))
    flags: list[Flag] = []
    seen, columns = trained_on(method, cases), None
    if profile is not None:
        columns, flags = compare_columns(schema, profile, cases.as_recorded.values, cases.groups)
    flags += overlap_flags(profile, seen) + spend_flags(schema, overall)
    has_new = decided[~seen].group_count >= FEWEST_SHOWN
    found = Validation(
        schema=schema,
        method=name,
        label=table.label,
        group=table.group,
        budget=budget,
        positive=decided.positive,
        threshold=decided.threshold,
        overall=overall,
        subgroups={
            division.column: {
                name: measured(division.members == index)
                for index, name in enumerate(division.names)
            }
            for division in table.divisions
        },
        unlabelled=table.unlabelled,
        trained_on=None if profile is None else int(seen.sum()),
        new_rows=measured(~seen) if seen.any() and has_new else None,
        columns=columns,
        flags=flags,
        notes=table.notes + _policy_notes(method),
    )
    if table.label is None:
        return replace(found, flags=gravest_first([_no_outcomes(schema, cases), *flags]))
    support = support_of(method.stopping(budget=budget), cases)
    flags += size_flags(decided) + support_flags(support) + calibration_flags(decided, overall)
    flags += in_most_draws([subgroup_flags(one, table.divisions) for one in draws])
    new = [one[~seen] for one in draws]
    if target := check_target(method, new, bool(seen.any()), support):
        short = target_flags(new, [replace(d, members=d.members[~seen]) for d in table.divisions])
        columns_here = Names(division.column for division in table.divisions)
        lacking = [
            by.column.heading for by in schema.by if not columns_here.find(by.column.heading)
        ]
        target, flags = in_every_subgroup(target, short, lacking), flags + short
    own, compared = (new, cases[~seen]) if has_new else (draws, cases)
    return replace(
        found,
        flags=gravest_first(flags),
        calibration=calibration_bins(*draws),
        decision_curve=pooled([decision_curve(one) for one in draws]),
        target=target,
        support=support,
        baselines=baselines_of(method, own, compared, method.practice, method.score_rules),
    )


def trained_on(method: SavedMethod, cases: Cases) -> np.ndarray:
    """[cases] bool: known training rows, and the other visits of their patients."""
    if method.profile is None:
        return np.zeros(len(cases), dtype=bool)
    seen = method.profile.seen(cases.as_recorded.values)
    return seen if cases.groups is None else np.isin(cases.groups, cases.groups[seen])


def _no_outcomes(schema: Schema, cases: Cases) -> Flag:
    message = (
        f"No outcome was found in a column {named(schema.label)}, so nothing here shows whether "
        "the policy is right. If the outcomes have another name, give it with --label."
    )
    if cases.filled is not None:
        message += " Results that nobody ordered are filled in from the other results alone."
    return Flag("no_outcomes", message)


def _policy_notes(method: SavedMethod) -> list[str]:
    level, origin = method.stop.level, method.recalibrated_from
    notes = [f"A case stops once {method.sure_at(level).description}."] if level else []
    lineage = f"The policy was recalibrated from {origin}; “training” is the table used for that."
    return notes + [lineage] * bool(origin)
