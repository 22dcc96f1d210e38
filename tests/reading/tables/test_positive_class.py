import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from afa.core.errors import InputError
from afa.reading.spec import DatasetSpec
from afa.steps.ingest import load_dataset
from tests.reading.tables.samples import build, clinic


@pytest.mark.parametrize(
    ("labels", "positive", "index"),
    [(["well", "ill"], " ILL", 0), ([0, 1], "1.0", 1), ([0, 1], 0, 0), ([True, False], "TRUE", 1)],
)
def test_the_class_is_named_as_in_a_penalty_file(labels, positive, index):
    table = clinic().with_columns(outcome=pl.Series(labels * 20))
    schema = build(table, positive=positive, sensitivity=0.4).schema
    assert (schema.positive, schema.sensitivity) == (index, 0.4)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("ab", {"positive": "c"}, "'c' is not a class.*'a', 'b'"),
        ("abcd", {"positive": "a"}, "exactly two classes, and there are 4"),
        ("ab", {"sensitivity": 0.9}, "--positive"),
        ("ab", {"positive": "a", "sensitivity": 95}, "sensitivity.*1"),
        ("ab", {"positive": "a", "sensitivity": 1}, "sensitivity.*1"),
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
        dataset, _ = load_dataset(DatasetSpec(**source, sensitivity=0.4), 0, tmp_path, tmp_path)
        assert (dataset.schema.positive, dataset.schema.sensitivity) == (1, 0.4)


def labelled(counts):
    labels = [name for name, count in counts.items() for _ in range(count)]
    noise = np.random.default_rng(0).normal(size=len(labels))
    return pl.DataFrame({"x": noise, "outcome": labels})


@pytest.mark.parametrize(
    ("counts", "positive"),
    [
        ({"case": 30, "control": 170}, "case"),
        ({"a": 170, "b": 30}, "b"),
        ({0: 30, 1: 170}, 0),
        ({"died": 104, "survived": 96}, "died"),
        ({0: 96, 1: 104}, 1),
        ({"a": 96, "b": 104}, "a"),
        ({"a": 100, "b": 100}, "b"),
    ],
)
def test_the_rarer_class_is_positive_and_names_settle_a_near_tie(counts, positive):
    schema = build(labelled(counts)).schema
    assert schema.classes[schema.positive] == positive


@pytest.mark.parametrize(("penalties", "index"), [([1, 9], 1), ([5, 5], 0)])
def test_penalties_that_differ_come_before_rarity(penalties, index):
    listed = pl.DataFrame({"true": ["a", "b"], "decided": ["b", "a"], "penalty": penalties})
    assert build(labelled({"a": 30, "b": 170}), penalties=listed).schema.positive == index


def test_a_sensitivity_that_the_rows_cannot_support_is_refused():
    table = labelled({"ill": 100, "well": 300})  # 20 ill validation cases: 0.05 ** (1 / 20)
    with pytest.raises(InputError, match=r"299 .* 20, .*86\.0%.* 5,980 rows"):
        build(table, positive="ill", sensitivity=0.99)
    assert build(table, positive="ill", sensitivity=0.86).schema.sensitivity == 0.86
    sites = table.with_columns(site=np.arange(400) % 4)
    with pytest.raises(InputError, match=r"groups.* 5\.0%"):
        build(sites, group="site", positive="ill", sensitivity=0.86)


def test_a_presets_class_is_checked_without_its_file():
    with pytest.raises(ValidationError, match="'died' is not a class"):
        DatasetSpec(preset="heart", positive="died")
