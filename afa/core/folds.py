"""What training sees of a data set: inner folds, and the random starts of its roll-outs."""

from dataclasses import replace

import numpy as np

from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.errors import InputError
from afa.core.schema import Schema

TUNING_FOLDS = 5
TRAINING_FOLDS = 3  # each about as large as the validation split
MOST_GIVEN = 0.5  # of the columns, at the start of a roll-out


def folds(cases: Cases, count: int) -> np.ndarray:
    """[cases]: a patient's rows share a fold, and classes spread evenly. A fold may be empty."""
    units = np.arange(len(cases)) if cases.groups is None else cases.groups
    if len(np.unique(units)) < 2:  # nothing could be held out
        units = np.arange(len(cases))
    _, first_rows, unit_of_case = np.unique(units, return_index=True, return_inverse=True)
    fold_of_unit = np.empty(len(first_rows), dtype=np.int64)
    by_class = cases.labels[first_rows].argsort(kind="stable")
    fold_of_unit[by_class] = np.arange(len(first_rows)) % count
    return fold_of_unit[unit_of_case]


def training_view(dataset: Dataset) -> Dataset:
    """The splits as training and every choice see them.

    A sensitivity target needs cases that nothing else has used. So then the validation cases are
    kept for its threshold alone, and a fifth of the training cases take their place.

    Where results are filled in, a case stands once for each of the training cases' draws.
    """
    if dataset.train.filled is not None:
        count = len(dataset.train.draws)
        stride = 1 + max(getattr(dataset, split).ids.max(initial=0) for split in SPLITS)
        train, validation = (
            _stacked(c, count, stride) for c in (dataset.train, dataset.validation)
        )
        dataset = replace(dataset, train=train, validation=validation, test=dataset.test.draws[0])
    if dataset.schema.sensitivity is None:
        return dataset
    tuning = folds(dataset.train, TUNING_FOLDS) == 0
    for cases in (dataset.train[~tuning], dataset.train[tuning], dataset.validation):
        if len(np.unique(cases.labels)) < 2:
            raise InputError(
                f"column {dataset.schema.label!r}: one class has too few cases to aim at a "
                "sensitivity. Add more, or leave the sensitivity out"
            )
    return replace(dataset, train=dataset.train[~tuning], validation=dataset.train[tuning])


def _stacked(cases: Cases, count: int, stride: int) -> Cases:
    """A case's draws are one group. The first keeps its id, and each other adds `stride`."""
    if count == 1:
        return cases.draws[0]
    draws = cases.draws[:count]
    every, number = Cases.join(draws), np.arange(len(draws)).repeat(len(cases))
    groups = every.ids if every.groups is None else every.groups
    return replace(every, ids=every.ids + number * stride, groups=groups, repeated=number > 0)


def rotations(dataset: Dataset) -> list[Dataset]:
    """`dataset`; then the same with each fold of its training cases as the validation split."""
    fold, train = folds(dataset.train, TRAINING_FOLDS), dataset.train
    others = [
        replace(
            dataset,
            train=Cases.join([train[fold != f], dataset.validation]),
            validation=train[fold == f],
        )
        for f in np.unique(fold)
    ]
    return [dataset, *others]


def held_out_rotations(dataset: Dataset, enough: int) -> list[Dataset]:
    """The first of `rotations` that together hold out `enough` cases, or all of them."""
    if len(dataset.validation) >= enough:
        return [dataset]
    every = rotations(dataset)
    held = np.cumsum([len(rotation.validation) for rotation in every])
    return every[: held.searchsorted(enough) + 1]


def draw_budgets(
    schema: Schema, count: int, random: np.random.Generator, in_rounds: bool = False
) -> np.ndarray:
    """Money [count]. With prices half are smaller, so that one method serves every budget.

    Without prices or rounds, a smaller budget is a prefix of the full one's trace.
    """
    if not (schema.priced or in_rounds):
        return np.full(count, float(schema.budget))
    budgets = np.minimum(1, random.integers(1, 201, count) / 100) * schema.budget
    # Trees would put the step from "nothing left" to "one more" a little off a whole number.
    return budgets if schema.priced else np.minimum(np.ceil(budgets), schema.budget)


def draw_known(count: int, width: int, random: np.random.Generator, share: float) -> np.ndarray:
    """[count, width]: the values that are known from the start, in about `share` of the rows."""
    given = MOST_GIVEN * random.random(count) * (random.random(count) < share)
    return random.random((count, width)) < given[:, None]
