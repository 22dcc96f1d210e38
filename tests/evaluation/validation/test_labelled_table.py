"""A new table is read as the training table was."""

import numpy as np
import polars as pl

from afa.core.saved_method import SavedMethod
from afa.core.schema import Schema
from afa.reading.table_dataset import dataset_from_table
from afa.running.validating import read_labelled


def test_labels_codes_and_pairs_are_read_as_in_training():
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "bp": [f"{random.integers(100, 180)}/{random.integers(50, 99)}" for _ in range(90)],
            "crp": ["<0.5", "-99", *random.uniform(1, 90, 88).round(1).astype(str)],
            "site": ["-99", "2", "1"] * 30,
            "culture": ["+", "-", " + ", "-", "-99", None] * 15,
        }
    )
    data, _ = dataset_from_table(table, "culture", ignore=["site"], missing=[-99])
    found = read_labelled(method := SavedMethod(data.schema, None, None), table, by=["site", "bp"])
    for split in (data.train, data.validation, data.test):
        np.testing.assert_array_equal(found.cases.labels[split.ids], split.labels)
        np.testing.assert_array_equal(found.cases.as_recorded.values[split.ids], split.values)
    assert found.unlabelled == 30
    site, pressure = found.divisions
    assert site.names == ("1", "2", "(empty)") and pressure.names[0].startswith("under 1")
    assert any("'crp'" in note for note in found.notes)

    negatives = read_labelled(method, table.filter(culture="-"))
    assert [data.schema.classes[label] for label in negatives.cases.labels] == ["-"] * 30


def test_a_code_of_the_label_alone_is_saved_and_notes_are_given_once(caplog):
    table = pl.DataFrame(
        {"crp": ["<1", *map(str, range(1, 60))], "outcome": ["well", "ill", "9"] * 20}
    )
    data, _ = dataset_from_table(table, "outcome", missing=["outcome=9"])
    found = read_labelled(SavedMethod(Schema.from_json(data.schema.to_json()), None, None), table)
    assert found.unlabelled == 20 and found.cases.labels.tolist() == [1, 0] * 20
    assert 9 in found.cases.as_recorded.values
    assert sum("'crp'" in note for note in found.notes) == 1 and not caplog.messages
