import numpy as np
import pytest

from afa.reading.splits.splitting import (
    TEST,
    TRAIN,
    VALIDATION,
    paper_split,
    split_by_class,
    split_by_group,
)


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
    assert (splits[:old] == split_by_class(labels[:old], seed)).all()


@pytest.mark.parametrize("seed", range(10))
def test_split_by_group_gives_every_split_its_part_of_a_rare_class(seed):
    labels = np.repeat(range(5), [2000, 20, 3, 2, 1])
    splits = split_by_group(labels, np.arange(len(labels)), list(map(str, range(2026))), seed)
    common, uncommon, *rare = (np.bincount(splits[labels == c], minlength=3) for c in range(5))
    assert common / 2000 == pytest.approx([0.6, 0.2, 0.2], abs=0.04)
    assert (uncommon >= [6, 2, 2]).all()
    assert np.array(rare).tolist() == [[1, 1, 1], [1, 1, 0], [1, 0, 0]]
