"""`--compare`: scores that the hospital already has."""

import numpy as np
import polars as pl
import pytest

from afa.core.dataset import Dataset
from afa.core.errors import InputError
from tests.reading.records.samples import hospital, in_order, note, read
from tests.reading.tables.samples import build, clinic

ROWS = 60
POINTS = [row % 7 for row in range(ROWS)]


def table(score):
    return clinic(ROWS).with_columns(score=pl.Series(score))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([None, *POINTS[1:]], [np.nan, *POINTS[1:]]),
        ([999, *POINTS[1:]], [np.nan, *POINTS[1:]]),
        ([f"{point}%" for point in POINTS], POINTS),
        (["yes" if point > 3 else "no" for point in POINTS], np.greater(POINTS, 3)),
        (["low" if point > 3 else "high" for point in POINTS], np.greater(POINTS, 3)),
    ],
)
def test_a_score_is_kept_beside_the_features(cells, values, tmp_path):
    build(table(cells), compare="score", missing=[999]).save(tmp_path)
    dataset = Dataset.load(tmp_path)
    assert "score" not in [column.name for column in dataset.schema.columns]
    for cases in (dataset.train, dataset.test):
        np.testing.assert_array_equal(cases.scores[:, 0], np.array(values, float)[cases.ids])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["low", "medium", "high"] * 20, "grades as numbers"),
        ([3] * ROWS, "vary"),
        ([1, 2, 3] + [None] * (ROWS - 3), "needs a value"),
    ],
)
def test_what_is_no_score_is_refused(cells, cause):
    with pytest.raises(InputError, match=f"'score'.*{cause}"):
        build(table(cells), compare=["score"])


def test_with_more_classes_the_column_is_a_decision():
    outcomes = pl.Series(["a", "b", "c"] * 20)
    dataset = build(table(["b", "c"] * 30).with_columns(outcome=outcomes), compare=["score"])
    np.testing.assert_array_equal(dataset.test.scores[:, 0], 1 + dataset.test.ids % 2)
    with pytest.raises(InputError, match=r"'score'.*class that is decided"):
        build(table(POINTS).with_columns(outcome=outcomes), compare=["score"])


def test_records_are_split_by_their_start_and_keep_a_score_for_each_decision():
    cases, results = hospital()
    points = np.where(cases["stay_id"] == 5, -1, cases["stay_id"] % 7)
    dataset, notes = read(
        cases.with_columns(points=points),
        results,
        at=["24h", "48h"],
        split_by="admitted",
        compare="points",
        missing=["points=-1"],
    )
    assert dataset.development.ids.max() < dataset.test.ids.min()
    expected = np.where(points < 0, np.nan, points).repeat(2)
    np.testing.assert_array_equal(in_order(dataset).scores[:, 0], expected)
    assert "points" not in note(notes, "does not name are left out")
