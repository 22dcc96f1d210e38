import numpy as np
import pytest

from afa.core.training_profile import TrainingProfile
from afa.metrics.drift import compare_columns
from tests import toy

OLD = toy.clinic(2000)
PROFILE = TrainingProfile.of(OLD.schema, OLD.train)


def flags(change=lambda values: None, count=2000, seed=1):
    new = toy.clinic(count, seed).train.values.copy()
    change(new)
    return compare_columns(OLD.schema, PROFILE, new)[1]


def test_like_tables_are_rarely_flagged_whatever_their_size():
    found = [flags(count=count, seed=seed) for count in (5, 60, 3000) for seed in range(1, 11)]
    assert sum(map(bool, found)) <= 1


def test_repeated_patients_are_no_sign_of_a_move():
    patients = np.arange(600) // 10
    tables = [toy.clinic(200, seed).train.values[patients] for seed in range(1, 11)]
    assert sum(bool(compare_columns(OLD.schema, PROFILE, t, patients)[1]) for t in tables) <= 1
    assert sum(bool(compare_columns(OLD.schema, PROFILE, t)[1]) for t in tables) > 5


@pytest.mark.parametrize(
    "rows, index, change, kind, column",
    [
        (np.s_[:], 5, lambda v: 18 * v, "moved_range", "glucose"),
        (np.s_[::8], 2, lambda v: v + 100, "moved_range", "sodium"),
        (np.s_[:], 0, lambda v: v - 0.5, "moved_range", "age"),
        (np.s_[::2], 1, lambda v: 2, "moved_categories", "ward"),
        (np.s_[::4], 4, lambda v: np.nan, "moved_empty", "marker"),
        (np.s_[:], 1, lambda v: np.nan, "moved_empty", "ward"),
    ],
)
def test_only_the_column_that_moved_is_flagged(rows, index, change, kind, column):
    def apply(values):
        values[rows, index] = change(values[rows, index])

    assert [(flag.kind, flag.column) for flag in flags(apply)] == [(kind, column)]
