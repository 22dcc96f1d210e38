"""Columns that would make a policy look better than it is: ids, and copies of the label."""

import re
from dataclasses import dataclass

import numpy as np

from afa.core.layouts import Column
from afa.reading.cells.missing import NO_RESULT, NOT_MEASURED

ENOUGH_ROWS = 20
FEW_VALUES = 10
FEW_CLASSES = 5  # among more, a finding that only one class has is an ordinary sign
FEWEST_IN_CLASS = 5  # fewer rows agree with some column by chance
SAMPLE_ROWS = 5000
BEST_TEST = 0.03  # the share of wrong results that even a very good test has

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|mrn|uuid)($|[\W_]))|[a-z]I[Dd]$"
    r"|(?i:^(pid(num)?|(patient|subject|record|case)[\W_]?(id|no|nr|num|number)?\.?)$)"
)
_PERSON = r"(patient|patienten|pat|pt|subject|subj|participant|person|member|individual)"
_PERSON_NAME = re.compile(
    rf"(?i)(^|[\W_])(unique)?{_PERSON}[\W_]?"
    r"(id($|[\W_])|(identifier|no|nr|nbr|num|number|nummer|key|code|ref|#)\.?$)"
    r"|(^|[\W_])(mrn|ssn)($|[\W_])|^(patient|subject|participant|id|pid(num)?|u?subjid|eid)$"
    r"|^(medical[\W_]?record|nhs|hospital)[\W_]?(no|num|number)\.?$"
)
_ROW_NUMBER_NAME = re.compile(r"(?i)^(index$|unnamed\b|(row|serial)[\W_]?(no|num|number)?$)")


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(name)) or is_named_as_person(name)


def is_named_as_person(name: str) -> bool:
    return bool(_PERSON_NAME.search(name))


def is_free_text(distinct: int, filled: int) -> bool:
    """Text that hardly ever repeats is an id, a name or a remark."""
    return filled >= ENOUGH_ROWS and distinct > 0.9 * filled


def numbers_the_rows(column: Column, values: np.ndarray) -> bool:
    """A running number, in which the copies of a row may well differ."""
    values = values[~np.isnan(values)]
    if column.kind != "numeric" or len(values) < ENOUGH_ROWS or (values != values.round()).any():
        return False
    distinct = np.unique(values)
    if _ROW_NUMBER_NAME.search(column.name):
        return len(distinct) > FEW_VALUES
    return len(distinct) == len(values) and distinct[-1] - distinct[0] < 2 * len(values)


@dataclass(frozen=True)
class Outcomes:
    """Of the training and validation rows: test rows are not consulted. All are [rows]."""

    labels: np.ndarray  # an index among the classes, or among the distinct numbers
    groups: np.ndarray
    numbers: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Outcomes":
        numbers = None if self.numbers is None else self.numbers[rows]
        return Outcomes(self.labels[rows], self.groups[rows], numbers)


def leak(column: Column, values: np.ndarray, outcomes: Outcomes) -> str | None:
    """How the column gives the label away, if it does. A measurement may well part the classes."""
    filled = ~np.isnan(values)
    if outcomes.numbers is None and _is_filled_for_a_class(filled, outcomes.labels):
        return "whether it is filled in gives the label away"
    filled &= ~_says_nothing(column, values)
    values, outcomes = values[filled].astype(np.float64), outcomes[filled]
    if len(values) < ENOUGH_ROWS or values.min() == values.max():
        return None
    if numbers_the_rows(column, values):
        in_order = abs(_correlation(values, outcomes.labels)) * np.sqrt(len(values)) > 4
        if in_order or _ROW_NUMBER_NAME.search(column.name):
            return "it numbers the rows"
    check = _recodes_classes if outcomes.numbers is None else _transforms_number
    return "it is a copy or a recoding of the label" if check(column, values, outcomes) else None


def _says_nothing(column: Column, values: np.ndarray) -> np.ndarray:
    """[rows] bool: a category such as `unknown`, which makes a copy no less a copy."""
    words = [name.casefold() for name in column.categories]
    empty = [word in NOT_MEASURED or bool(re.match(NO_RESULT, word)) for word in words]
    return np.isin(values, np.flatnonzero(empty))


def hides_groups(column: Column, values: np.ndarray, outcomes: Outcomes) -> bool:
    """Whether many values repeat, each always with one label, as an unrecognised id's do."""
    filled = ~np.isnan(values)
    codes, outcomes = np.unique(values[filled], return_inverse=True)[1], outcomes[filled]
    classes = 0 if outcomes.numbers is not None else len(np.unique(outcomes.labels))
    if codes.max(initial=0) + 1 < max(ENOUGH_ROWS, 3 * classes):
        return False
    if not _determines(codes, outcomes):
        return False
    # Along a measurement that parts the classes, the label changes just once or twice.
    labels = outcomes.labels[codes.argsort(kind="stable")]
    changes = np.count_nonzero(np.diff(labels)) if classes else _turns(labels)
    return column.kind == "categorical" or bool(changes > max(classes, codes.max() / 6))


def _recodes_classes(column: Column, values: np.ndarray, outcomes: Outcomes) -> bool:
    labels, counts = outcomes.labels, np.bincount(outcomes.labels)
    classes, minority = int(np.count_nonzero(counts)), len(labels) - counts.max()
    if minority < FEWEST_IN_CLASS:
        return False
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if len(sizes) <= classes and _fixes(codes, labels):
        return True
    if column.kind == "numeric" and len(sizes) == classes + 1:
        # A copy with a code for unknown, as in 0, 1, 9. An equivocal result would lie between.
        for rest in (codes > 0, codes < classes):
            if rest.mean() > 0.5 and _fixes(codes[rest], labels[rest]):
                return True
    if classes == 2:  # one value for just one class: a discharge code, or 0 days for all who lived
        common = [code for code in sizes.argsort()[-FEW_VALUES:] if sizes[code] > minority / 2]
        marks = any(_fixes(codes == code, labels) for code in common)
    else:  # or for some classes, as in a coarser label
        coarse = codes if len(sizes) <= classes else codes != sizes.argmax()
        marks = classes <= FEW_CLASSES and _fixes(labels, coarse)
    if marks:
        return True
    if column.kind == "categorical" or len(sizes) <= max(FEW_VALUES, classes):
        return _determines(codes, outcomes)
    # The label with a trace of noise.
    means = np.bincount(labels, values) / np.maximum(counts, 1)
    like_codes = np.allclose(np.diff(np.sort(means[counts > 0])), 1, atol=0.02)
    return bool(like_codes and (values - means[labels]).std() < 0.06)


def _fixes(known: np.ndarray, other: np.ndarray) -> bool:
    """Whether `known` tells `other`, with clearly fewer errors than a very good test makes."""
    known, other = known.astype(np.int64), other.astype(np.int64)
    counts = np.bincount(other)
    table = np.bincount(known * len(counts) + other, minlength=(known.max() + 1) * len(counts))
    guesses = table.reshape(-1, len(counts)).argmax(axis=1)[known]
    missed = np.bincount(other, guesses != other)  # for each value of `other`
    expected, minority = BEST_TEST * len(other), len(other) - counts.max()
    # A test with that share of errors comes below the first bound in about one table of 40.
    most = min(expected - 1.75 * np.sqrt(expected), 0.02 * len(other), 0.15 * minority)
    few_of_each = (missed <= np.maximum(BEST_TEST * counts, 2)).all()
    return bool(minority >= FEWEST_IN_CLASS and missed.sum() <= max(most, 0) and few_of_each)


def _is_filled_for_a_class(filled: np.ndarray, labels: np.ndarray) -> bool:
    """As a time of death is for the deaths, or for most of them; or a discharge for all others."""
    minority, counts = min(filled.sum(), (~filled).sum()), np.bincount(labels)
    if len(labels) < ENOUGH_ROWS or minority < FEWEST_IN_CLASS:
        return False
    if np.count_nonzero(counts) > FEW_CLASSES:
        return False
    within = np.bincount(labels, filled)  # [classes]
    strays = filled.sum() - within
    only = (strays <= 0.02 * within) & (within >= np.maximum(counts / 2, ENOUGH_ROWS))
    errors = strays + counts - within
    fewest = np.minimum(errors, len(labels) - errors).min()
    return bool(
        only[counts < 0.6 * len(labels)].any() or fewest <= min(0.02 * len(labels), 0.1 * minority)
    )


def _determines(codes: np.ndarray, outcomes: Outcomes) -> bool:
    """Whether the value removes nearly all errors of guessing the commonest label.

    A value that only one group has proves nothing.
    """
    shared = count_groups(codes, outcomes.groups)[codes] > 1
    if shared.sum() < max(ENOUGH_ROWS, len(codes) / 2):
        return False
    codes, labels = codes[shared], outcomes.labels[shared]
    minority = len(labels) - np.bincount(labels).max()
    return bool(minority >= FEWEST_IN_CLASS and _errors(codes, labels) < 0.02 * minority)


def count_groups(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[codes]: how many groups have each."""
    span = groups.max(initial=0) + 1
    return np.bincount(np.unique(codes * span + groups) // span)


def _errors(codes: np.ndarray, labels: np.ndarray) -> int:
    """Of guessing each value's commonest label."""
    classes = labels.max() + 1
    pairs, counts = np.unique(codes * classes + labels, return_counts=True)
    right = np.zeros(codes.max() + 1, dtype=np.int64)
    np.maximum.at(right, pairs // classes, counts)
    return int(len(labels) - right.sum())


def _transforms_number(column: Column, values: np.ndarray, outcomes: Outcomes) -> bool:
    """Whether the column is a smooth function of the label, or the reverse, but for slips."""
    random = np.random.default_rng(0)
    rows = random.choice(len(values), min(len(values), SAMPLE_ROWS), replace=False)
    values, numbers, groups = (
        values[rows],
        np.asarray(outcomes.numbers)[rows],
        outcomes.groups[rows],
    )
    if column.kind == "categorical":  # bands of the label, put in their order
        codes = np.unique(values, return_inverse=True)[1]
        values = (np.bincount(codes, numbers) / np.bincount(codes))[codes]
    by_rank = abs(_correlation(_ranks(values), _ranks(numbers)))
    if by_rank < 0.5 and not _follows(values, numbers):
        return False
    # What a patient's rows repeat counts once.
    distinct = np.unique(np.column_stack([values, numbers, groups]), axis=0)
    values, numbers, _ = random.permutation(distinct).T
    if len(values) < ENOUGH_ROWS:
        return False
    counts = np.unique(numbers, return_counts=True)[1]
    differing = (~np.isclose(values, numbers)).sum()
    if column.kind != "categorical" and differing < 0.1 * (len(numbers) - counts.max()):
        return True
    if _follows(values, numbers):
        return True
    # A label of a few values is like classes, which a measurement may part.
    closest = max(abs(_correlation(values, numbers)), by_rank)
    return len(counts) > FEW_VALUES and (
        _follows(numbers, values) or (column.kind != "categorical" and closest > 0.999)
    )


def _follows(values: np.ndarray, along: np.ndarray) -> bool:
    """Whether `values`, which come shuffled, hardly ever turn once they are sorted by `along`."""
    share = 0.1 if len(np.unique(values)) > FEW_VALUES else 0.01
    by_chance, turns = _turns(values), _turns(values[along.argsort(kind="stable")])
    return by_chance >= FEW_VALUES and turns < share * by_chance


def _turns(values: np.ndarray) -> int:
    """How often the values change between rising and falling."""
    steps = np.sign(np.diff(values))
    return int(np.count_nonzero(np.diff(steps[steps != 0])))


def _ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else 0.0
