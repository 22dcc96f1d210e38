"""Inner folds and samples. Cases that share a group, as a patient's rows do, stay together."""

import numpy as np

from afa.core.dataset import Cases


def folds(cases: Cases, count: int) -> np.ndarray:
    """Each case's fold [cases], with the classes spread evenly. Few groups leave some empty."""
    units = np.arange(len(cases)) if cases.groups is None else cases.groups
    _, first_rows, unit_of_case = np.unique(units, return_index=True, return_inverse=True)
    fold_of_unit = np.empty(len(first_rows), dtype=np.int64)
    by_class = cases.labels[first_rows].argsort(kind="stable")
    fold_of_unit[by_class] = np.arange(len(first_rows)) % count
    return fold_of_unit[unit_of_case]
