"""Presets are loaded from generated files that have the published layout and class counts."""

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from afa.core.errors import InputError
from afa.reading.presets.catalog import TABLE_PRESETS
from afa.reading.spec import DatasetSpec
from afa.reading.splits.splitting import TEST, TRAIN, paper_split
from afa.steps.ingest import load_dataset
from tests.reading.tables.samples import assert_same, build, clinic, in_row_order, write


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("AFA_DATA", str(tmp_path))
    return lambda **spec: load_dataset(DatasetSpec(**spec), 0, tmp_path, tmp_path / "cache")


def imitation(name, columns=None):
    preset = TABLE_PRESETS[name]
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat([*preset.class_counts], [*preset.class_counts.values()]))
    values = {column: rng.integers(0, 5, len(labels)) for column in columns or preset.header}
    return pl.DataFrame({**values, preset.label: labels})


def publish(folder, name, frame, file=None):
    preset = TABLE_PRESETS[name]
    (folder / name).mkdir(exist_ok=True)
    path = folder / name / (file or preset.source).name
    frame.write_csv(path, include_header=not preset.header, separator=preset.separator or " ")


def test_breast_cancer_needs_no_file(load):
    dataset, _ = load(preset="breast_cancer")
    assert in_row_order(dataset).shape == (569, 30)
    assert (dataset.schema.classes, dataset.schema.budget) == (("benign", "malignant"), 20)
    assert dataset.schema.positive == 1


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("heart", None),
        ("ckd", ["PatientID", "Ethnicity", "DoctorInCharge", "Age"]),
        ("actg175", ["pidnum", "age"]),
    ],
)
def test_the_positive_class_is_the_disease_even_where_it_is_common(load, tmp_path, name, columns):
    publish(tmp_path, name, imitation(name, columns))
    schema = load(preset=name)[0].schema
    assert schema.classes[schema.positive] == 1


def test_cirrhosis_has_the_papers_split_and_training_medians(load, tmp_path):
    columns = ["ID", "N_Days", "Age", "Sex", "Bilirubin", "Albumin", "Prothrombin", "Stage"]
    splits = paper_split(418, 0)
    platelets = np.where(splits == TRAIN, np.arange(418.0), 9999)
    gap = np.flatnonzero(splits == TEST)[0]
    platelets[gap] = np.nan
    publish(
        tmp_path, "cirrhosis", imitation("cirrhosis", columns).with_columns(Platelets=platelets)
    )
    dataset, notes = load(preset="cirrhosis")
    assert dataset.test.ids.tolist() == np.flatnonzero(splits == TEST).tolist()
    assert dataset.test.values[0, 5] == np.median(platelets[splits == TRAIN])
    assert (dataset.schema.width, dataset.schema.budget) == (8, 7)
    assert "N_Days" in dataset.schema.caveat and dataset.schema.caveat in notes[-1]
    assert any("medians" in note for note in dataset.notes)
    assert load(preset="cirrhosis", ignore=["N_Days"])[0].schema.caveat is None


def test_thyroid_keeps_its_test_file_and_turneys_total(load, tmp_path):
    frame = imitation("thyroid")
    publish(tmp_path, "thyroid", frame[:3772])
    publish(tmp_path, "thyroid", frame[3772:], TABLE_PRESETS["thyroid"].test_file)
    dataset, _ = load(preset="thyroid")
    assert dataset.test.ids.tolist() == list(range(3772, 7200))
    assert len(dataset.validation) == pytest.approx(3772 / 5, abs=3)
    assert (dataset.schema.classes, dataset.schema.budget) == ((1, 2, 3), 69.81)


def test_heart_takes_a_users_settings(load, tmp_path):
    publish(tmp_path, "heart", imitation("heart"))
    assert load(preset="heart")[0].schema.budget == 323.97
    write(tmp_path, "true,decided,penalty\n1,0,2000\n0,1,100\n", "penalties.csv")
    schema = load(preset="heart", budget=50, ignore=["ca"], penalties="penalties.csv")[0].schema
    assert (schema.budget, schema.width, schema.penalties) == (50, 12, ((0, 100), (2000, 0)))
    rows = "".join(f"{column},2\n" for column in TABLE_PRESETS["heart"].header[:-1])
    write(tmp_path, "column,price\n" + rows, "prices.csv")
    assert load(preset="heart", prices="prices.csv")[0].schema.budget == 26


@pytest.mark.parametrize("damage", [lambda f: f[:400], lambda f: f.drop("crime"), lambda f: f[:0]])
def test_a_damaged_preset_file_is_named(load, tmp_path, damage):
    publish(tmp_path, "votes", damage(imitation("votes")))
    with pytest.raises(InputError, match=r"house-votes-84\.data is damaged"):
        load(preset="votes")


def test_a_users_file_is_found_from_the_workspace(load, tmp_path):
    clinic().write_csv(tmp_path / "mine.csv")
    found = load(data="mine.csv", label="outcome", empty="unavailable")[0]
    assert_same(found, build(clinic(), empty="unavailable"))
    for spec, message in [
        ({"data": "other.csv"}, "no such file"),
        ({"data": "mine.csv"}, "--label"),
        ({"data": "mine.csv", "patch": 2}, "is for images"),
    ]:
        with pytest.raises(InputError, match=message):
            load(**spec)


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"preset": "heart", "data": "a.csv"},
        {"preset": "hart"},
        {"preset": "heart", "label": "x"},
    ],
)
def test_a_spec_names_one_source(spec):
    with pytest.raises(ValidationError):
        DatasetSpec(**spec)
