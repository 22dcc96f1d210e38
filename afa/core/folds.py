"""Inner folds and samples. Cases that share a group, as a patient's rows do, stay together."""

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError

TUNING_FOLDS = 5


def folds(cases: Cases, count: int) -> np.ndarray:
    """Each case's fold [cases], with the classes spread evenly. Few groups leave some empty."""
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
    """
    if dataset.schema.sensitivity is None:
        return dataset
    tuning = folds(dataset.train, TUNING_FOLDS) == 0
    for cases in (dataset.train[~tuning], dataset.train[tuning], dataset.validation):
        if len(np.unique(cases.labels)) < 2:
            raise InputError(
                f"column {dataset.schema.label!r}: one class has too few cases to aim at a "
                "sensitivity. Add more, or leave the sensitivity out"
            )
    return Dataset(dataset.schema, dataset.train[~tuning], dataset.train[tuning], dataset.test)
