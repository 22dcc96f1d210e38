"""What errors cost: a penalty file, the class to catch, and the share that must be caught."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError
from afa.core.schema import Label
from afa.reading.cells.kinds import indices
from afa.reading.cells.numbers import read_amounts
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import (
    YES_NO,
    find_categories,
    heading_key,
    listing,
    quote,
    value_key,
)
from afa.reading.files.sources import TableSource, read_table

HEADINGS = ("true", "decided", "penalty")
RISK = 0.05  # the chance, over the cases that set the threshold, that the promise is too high
_NEAR_TIE = 0.1  # of the cases; a smaller difference between the classes says little
_NOTHING_TO_CATCH = {word for word, side in YES_NO.items() if not side} | {
    *("control", "healthy", "normal", "well", "benign", "negative", "neg", "absent", "none"),
    *("alive", "survived", "survivor", "discharge", "discharged", "home", "not", "low"),
}


def read_penalties(
    source: TableSource,
    classes: Sequence[Label],
    notes: list[str] | None = None,
    encoding: str | None = None,
) -> tuple[tuple[float, ...], ...]:
    """[true class][decided class]. Every error needs a penalty; a right decision may have one."""
    table = read_table(source, "the penalty table", HEADINGS, encoding, ragged=True)
    written = {heading_key(name): name for name in reversed(table.columns)}
    role = "a penalty file has true,decided,penalty"
    true, decided, penalty = (table.require(written.get(name, name), role) for name in HEADINGS)
    amounts = read_amounts(table, penalty)
    table.refuse_first(penalty, np.isnan(amounts), "is no penalty. Write a number, or 0.")

    matrix = np.zeros((len(classes), len(classes)))
    given_in: dict[tuple[int, int], int] = {}
    pairs = zip(_classes(table, true, classes), _classes(table, decided, classes), strict=True)
    for row, pair in enumerate(pairs):
        if (first := given_in.setdefault(pair, row)) != row:
            problem = f"this pair already has a penalty in row {table.rows[first]}. Remove one."
            raise table.error(penalty, problem, row)
        matrix[pair] = amounts[row]
    errors = permutations(range(len(classes)), 2)
    if unpriced := [f"{classes[t]},{classes[d]}" for t, d in errors if (t, d) not in given_in]:
        raise InputError(
            f"{table.name} has no penalty for these pairs of true,decided: {listing(unpriced)}. "
            "Add a row for each; write 0 for an error that costs nothing."
        )
    _refuse_pointless(table, matrix, classes)
    if notes is not None:
        notes += table.notes
        notes += [
            f"Penalty for deciding {quote(classes[pair[1]])} when {quote(classes[pair[0]])} is "
            f"true: {matrix[pair]:,.10g}"
            for pair in given_in
        ]
    return tuple(map(tuple, matrix.tolist()))


def _refuse_pointless(table: RawTable, matrix: np.ndarray, classes: Sequence[Label]) -> None:
    if (matrix <= matrix.diagonal()[:, None]).all():
        raise InputError(
            f"{table.name}: no error costs more than the right decision, so no test could pay. "
            "Give each kind of error its penalty."
        )
    never_worse = (matrix == matrix.min(axis=1, keepdims=True)).all(axis=0)
    if never_worse.any():
        decision = quote(classes[never_worse.argmax()])
        raise InputError(
            f"{table.name}: deciding {decision} never costs more than another decision, so every "
            f"case would get it untested. Raise the penalty for deciding {decision} wrongly."
        )


def _classes(table: RawTable, column: str, classes: Sequence[Label]) -> list[int]:
    found = indices(table.text(column), tuple(map(str, classes)))
    problem = f"is not a class of the label. The classes are {listing(classes)}."
    table.refuse_first(column, np.isnan(found), problem)
    return found.astype(int).tolist()


def with_positive_class(
    dataset: Dataset, positive: Label | None, sensitivity: float | None, notes: list[str]
) -> Dataset:
    """For tables and images alike. Of two classes, one is always recorded as the positive."""
    schema = dataset.schema
    if positive is None:
        if not schema.is_binary:
            return dataset
        index, why = _likely_positive(dataset)
        remark = f", {why}. To catch the other, name it with --positive."
    else:
        index = find_positive_class(schema.classes, positive)
        remark = "."
    if sensitivity is not None:
        _refuse_unsupported(dataset, index, sensitivity)
        remark += f" Target sensitivity: {100 * sensitivity:g}%."
    notes.append(f"Positive class: {quote(schema.classes[index])}{remark}")
    return replace(dataset, schema=replace(schema, positive=index, sensitivity=sensitivity))


def _likely_positive(dataset: Dataset) -> tuple[int, str]:
    schema = dataset.schema
    if schema.penalty_matrix[0, 1] != schema.penalty_matrix[1, 0]:
        return schema.positive_class, "the dearer to miss"
    cases = len(dataset.train) + len(dataset.validation)
    surplus = 2 * int(dataset.train.labels.sum() + dataset.validation.labels.sum()) - cases
    if abs(surplus) <= max(_NEAR_TIE * cases, math.sqrt(cases)):
        words = (re.split(r"[ _-]", value_key(name))[0] for name in schema.classes)
        first, second = (word in _NOTHING_TO_CATCH for word in words)
        if first != second:
            return int(first), "by its name, as the classes are about equally common"
    return int(surplus <= 0), "the rarer" if surplus else "the second of two equally common"


def positives_needed(target: float) -> int:
    """A threshold that catches all of n independent cases can promise `RISK ** (1 / n)`."""
    return math.ceil(math.log(RISK) / math.log(target))


def independent_positives(cases: Cases, positive: int) -> Cases:
    """Those that can set a threshold: of a group only one, as its bound needs independence."""
    cases = cases[np.random.default_rng(0).permutation(np.flatnonzero(cases.labels == positive))]
    return cases if cases.groups is None else cases[np.unique(cases.groups, True)[1]]


def _refuse_unsupported(dataset: Dataset, positive: int, target: float) -> None:
    cases = independent_positives(dataset.validation, positive)
    if (count := len(cases)) >= (needed := positives_needed(target)):
        return
    rows = len(dataset.train) + len(dataset.validation) + len(dataset.test)
    units = "cases" if cases.groups is None else "groups (a group counts once)"
    supported = math.floor(1000 * RISK ** (1 / count)) / 1000 if count else 0
    raise InputError(
        f"A sensitivity of {100 * target:g}% cannot be promised. It takes {needed:,} validation "
        f"{units} with {quote(dataset.schema.classes[positive])}, and there are {count:,}, which "
        f"support at most {supported:.1%}. Lower --sensitivity or leave it out, or give about "
        f"{math.ceil(rows * needed / max(count, 1)):,} rows like these {rows:,}"
        f"{'' if cases.groups is None else ', from further groups'}."
    )


def find_positive_class(classes: Sequence[Label], positive: Label) -> int:
    if len(classes) != 2:
        raise InputError(
            f"--positive and --sensitivity need exactly two classes, and there are {len(classes)}: "
            f"{listing(classes)}. Merge them into two, or leave these settings out."
        )
    if not (found := find_categories([str(positive)], [str(name) for name in classes])):
        raise InputError(
            f"--positive: {quote(positive)} is not a class of the label. The classes are "
            f"{listing(classes)}."
        )
    return found[str(positive)]
