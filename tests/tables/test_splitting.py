import numpy as np
import pytest

from afa.tables.splitting import TEST, TRAIN, VALIDATION, paper_split, split_by_class


def test_the_paper_split():
    order = np.arange(418)
    np.random.default_rng(3).shuffle(order)
    assert paper_split(418, 3)[order].tolist() == [TEST] * 83 + [VALIDATION] * 83 + [TRAIN] * 252


@pytest.mark.parametrize("seed", range(10))
def test_classes_are_balanced_and_added_rows_move_nothing(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(4, 300, p=[0.7, 0.2, 0.09, 0.01])
    splits = split_by_class(labels, seed)
    for label in np.unique(labels):
        counts = np.bincount(splits[labels == label], minlength=3)
        assert counts[TRAIN] >= 1
        assert np.abs(counts[1:] - counts.sum() / 5).max() < 1
    assert (splits != split_by_class(labels, seed + 1)).any()
    assert (splits == split_by_class(9 - labels, seed)).all()

    old = rng.integers(1, 300)
    for groups in (None, rng.integers(0, 100, 300)):
        before = split_by_class(labels[:old], seed, None if groups is None else groups[:old])
        assert (split_by_class(labels, seed, groups)[:old] == before).all()
