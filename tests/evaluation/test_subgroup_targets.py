"""`--by` in training: a sensitivity holds in each subgroup, and no banner hides one that fails."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from afa import InputError, Policy
from afa.core.dataset import Dataset
from afa.core.saved_method import SavedMethod
from afa.metrics.results import Evaluation
from afa.reading.table_dataset import dataset_from_table
from afa.stopping.sensitivity import bounded_threshold
from pipeline.report.page import Chapter
from tests.evaluation.handmade import choice_of, evaluate
from tests.evaluation.validation.samples import validated
from tests.pipeline.report.test_report import page_of

AIM = {"positive": "ill", "sensitivity": 0.9, "ignore": ["unit"]}


def patients(count, seed=0, share=0.15):
    """In the unit `hard` the tests show little. The columns are those of `handmade`."""
    random = np.random.default_rng(seed)
    ill, hard, east = random.random((3, count)) < [[0.5], [share], [0.5]]
    left, right = random.normal(np.where(hard, -0.5, 0) + ill - 0.5, 0.4, size=(2, count))
    return pl.DataFrame(
        {
            "route": np.where(east, "east", "west"),
            "left": left,
            "right": right,
            "noise": random.normal(size=count),
            "smoker": random.random(count) < 0.3,
            "age": random.integers(20, 80, count),
            "unit": np.where(hard, "hard", "easy"),
            "state": np.where(ill, "ill", "healthy"),
        }
    )


@cache
def trained(**keys):
    choice = choice_of(dataset_from_table(patients(4000), "state", **AIM, **keys)[0])
    return SavedMethod.of(choice.limited("stage2"))


def test_the_target_holds_in_a_subgroup_that_the_policy_cannot_see():
    found = Policy(trained(by="unit"), "stage2").evaluate(patients(6000, seed=1))
    assert found["subgroups"]["unit"]["hard"]["sensitivity"]["value"] > 0.9
    assert found["target"]["verdict"] == "met" and found["specificity"]["value"] > 0.3


def test_no_green_banner_stands_above_a_subgroup_that_fails_or_is_not_checked():
    method, new = trained(), patients(6000, seed=1, share=0.05)
    assert validated(method, new).target.verdict == "met"
    found = validated(method, new, by="unit")
    assert found.target.verdict == "not_met" and "“hard”" in found.target.message
    assert "misses_target" in found.flags_of("unit", "hard")
    unchecked = validated(trained(by="unit"), new.drop("unit")).target
    assert unchecked.verdict == "unclear" and "“unit”" in unchecked.message


@pytest.mark.slow
def test_a_run_shows_subgroups_stability_and_the_mean_budget(tmp_path):
    table = patients(1500, share=0.4).with_columns(pl.col("unit").replace("hard", "<b>hard"))
    dataset, _ = dataset_from_table(table, "state", by="unit", mean_budget=3.5, **AIM)
    # Among the test cases alone, the unit's results point the wrong way.
    test, hard = dataset.test, dataset.schema.by[0].names.index("<b>hard")
    values = np.where((test.subgroups == hard) & np.isin(range(6), [1, 2]), -2, test.values)
    evaluation = evaluate(replace(dataset, test=replace(test, values=values)), tmp_path)
    evaluation.write_metrics(tmp_path / "metrics.json")
    evaluation.write_details(tmp_path / "evaluation.json")
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    units = metrics["subgroups"]["unit"]
    assert "misses_target" in units["<b>hard"]["flags"] and units["easy"]["sensitivity"] > 0.9
    assert metrics["stability"]["chosen"]["left"] > 0.9
    assert metrics["stability"]["cases"] == len(dataset.development)

    page = page_of(Chapter("clinic", {0: Evaluation.load(tmp_path)}))
    assert "Adopt" not in page and "<b>" not in page and "“&lt;b&gt;hard” of “unit” misses" in page
    assert "Chosen in resamples" in page and "held to 3.5" in page


def test_one_threshold_holds_in_all_subgroups_at_once_in_19_of_20():
    random, subgroups = np.random.default_rng(0), np.arange(400)[:, None] % 4
    found = [bounded_threshold(1000 * random.random(400), 0.9, subgroups)[0] for _ in range(300)]
    assert np.mean(np.array(found) <= 100) > 0.95


def test_a_subgroup_that_is_too_small_is_refused_by_name():
    with pytest.raises(InputError, match=r"'unit'.*29.*'hard' has \d"):
        dataset_from_table(patients(1000), "state", by="unit", **AIM)


def test_rare_values_are_not_stored_and_a_few_gaps_are_no_subgroup(tmp_path):
    table = patients(4000)
    rare = table.with_columns(table["unit"].scatter([1, 2], "ward of two"))
    dataset, _ = dataset_from_table(rare, "state", by=["unit", "age"], ignore="unit")
    dataset.save(tmp_path)
    stored = Dataset.load(tmp_path)
    assert stored.schema.by[0].names == ("easy", "hard")
    assert (stored.test.subgroups == dataset.test.subgroups).all()

    gaps = table.with_columns(table["unit"].clone().scatter(range(8), None))
    dataset, notes = dataset_from_table(gaps, "state", by="unit", **AIM)
    assert dataset.schema.by[0].names == ("easy", "hard") and "'unit'" in notes[-1]


def test_new_patients_are_cut_where_training_was():
    method = trained()
    by = dataset_from_table(patients(4000), "state", by="age", **AIM)[0].schema.by
    older = patients(500, seed=1).filter(pl.col("age") > 30)
    found = validated(replace(method, schema=replace(method.schema, by=by)), older)
    assert tuple(found.subgroups["age"]) == by[0].names
