import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from afa.core.errors import InputError
from afa.reading.loading import load_dataset
from afa.reading.spec import DatasetSpec
from tests.reading.tables.samples import build, clinic


@pytest.mark.parametrize(
    ("labels", "positive", "index"),
    [(["well", "ill"], " ILL", 0), ([0, 1], "1.0", 1), ([0, 1], 0, 0), ([True, False], "TRUE", 1)],
)
def test_the_class_is_named_as_in_a_penalty_file(labels, positive, index):
    table = clinic().with_columns(outcome=pl.Series(labels * 20))
    schema = build(table, positive=positive, sensitivity=0.95).schema
    assert (schema.positive, schema.sensitivity) == (index, 0.95)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("ab", {"positive": "c"}, "'c' is not a class.*'a', 'b'"),
        ("abcd", {"positive": "a"}, "exactly two classes, and there are 4"),
        ("ab", {"sensitivity": 0.9}, "name it with --positive"),
        ("ab", {"positive": "a", "sensitivity": 95}, "above 0 and below 1"),
        ("ab", {"positive": "a", "sensitivity": 1}, "above 0 and below 1"),
    ],
)
def test_bad_targets(labels, options, message):
    with pytest.raises(InputError, match=message):
        build(clinic().with_columns(outcome=np.resize([*labels], 40)), **options)


def test_presets_and_images_take_a_target(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (40, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "scans.npz", train_images=images, train_labels=np.arange(40) % 2)
    for source in (
        {"preset": "breast_cancer", "positive": "Malignant"},
        {"data": "scans.npz", "positive": "1"},
    ):
        dataset, _ = load_dataset(DatasetSpec(**source, sensitivity=0.9), 0, tmp_path, tmp_path)
        assert (dataset.schema.positive, dataset.schema.sensitivity) == (1, 0.9)


def test_a_presets_class_is_checked_without_its_file():
    with pytest.raises(ValidationError, match="'died' is not a class"):
        DatasetSpec(preset="heart", positive="died")
