import random
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import afa
from afa.fitting import without_test
from afa.policy import method_of
from tests import toy

QUICK = {"method": "fixed_list", "params": toy.TINY, "random_state": 0}


def patients(count=200):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(count, 3)), columns=["tsh", "t4", "noise"])
    table["ward"] = generator.choice(["east", "west"], count)
    number = 2 * table["tsh"] + 3 * (table["ward"] == "east") + 0.2 * generator.normal(size=count)
    table.loc[::7, "t4"] = np.nan
    return table, pd.Series(np.where(number > 1.5, "ill", "Well"), name="state"), number


@parametrize_with_checks([afa.AcquisitionClassifier(**QUICK), afa.AcquisitionRegressor(**QUICK)])
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_frames_with_text_and_gaps_and_a_price_for_each_name(frame):
    table, labels, _ = patients()
    prices = {"tsh": 20.68, "t4": 14.51, "noise": 1, "ward": 2}
    model = afa.AcquisitionClassifier(23, prices, **QUICK).fit(frame(table), labels)
    assert model.score(frame(table), labels) > 0.9
    assert model.classes_.tolist() == ["Well", "ill"]  # as NumPy sorts them, unlike the policy
    ill = model.predict_proba(frame(table))[:, 1] > 0.5
    assert (ill == (model.predict(frame(table)) == "ill")).all()
    results = model.policy_.predict(frame(table))
    assert type(results) is type(frame(table)) and max(results["spent"]) <= 23


def test_a_grid_search_over_a_pipeline_finds_that_the_budget_matters(tmp_path):
    table, _, number = patients()
    values = table.assign(ward=table["ward"] == "east").to_numpy(dtype=float)
    pipeline = make_pipeline(StandardScaler(), afa.AcquisitionRegressor(prices=[1] * 4, **QUICK))
    search = GridSearchCV(pipeline, {"acquisitionregressor__budget": [1, 2]}, cv=2)
    one, two = search.fit(values, number).cv_results_["mean_test_score"]
    assert 0.4 < one < 0.75 < 0.85 < two
    joblib.dump(search, tmp_path / "model")
    np.testing.assert_array_equal(
        joblib.load(tmp_path / "model").predict(values), search.predict(values)
    )


def test_an_arrays_columns_are_priced_by_place_or_by_name():
    table, labels, _ = patients()
    model = afa.AcquisitionClassifier(prices={1: 4, "x0": 3}, **QUICK)
    policy = model.fit(table[["tsh", "noise"]].to_numpy(), labels).policy_
    assert [feature.price for feature in method_of(policy).schema.features] == [3, 4]


def test_groups_are_passed_on_and_never_bought():
    table, labels, _ = patients()
    groups = {"groups": np.arange(len(table)) // 2}
    model = afa.AcquisitionClassifier(2, **QUICK)
    assert cross_val_score(model, table, labels, cv=2, params=groups).min() > 0.8
    offered = clone(model).fit(table, labels, **groups).policy_.start().affordable
    assert [feature.name for feature in offered] == list(table.columns)


def test_with_metadata_routing_groups_reach_the_splitter_and_fit():
    table, labels, _ = patients()
    groups, model = np.arange(len(table)) // 2, afa.AcquisitionClassifier(2, **QUICK)
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            model, table, labels, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
        search = GridSearchCV(model, {"budget": [2]}, cv=GroupKFold(2))
        search.fit(table, labels, groups=groups)
    for fitted in (*found["estimator"], search.best_estimator_):
        assert method_of(fitted.policy_).schema.group == "group"


def test_without_routing_a_patients_visits_are_still_held_out_together(monkeypatch):
    generator, groups, read = np.random.default_rng(0), np.arange(400) // 10, []
    values = generator.normal(size=(40, 6))[groups] + generator.normal(0, 0.05, (400, 6))
    monkeypatch.setattr(afa.fitting, "without_test", lambda d: read.append(d) or without_test(d))
    model = afa.AcquisitionClassifier(2, **QUICK)
    with pytest.warns(UserWarning, match="nearly"):
        cross_val_score(model, values, groups // 2 % 2, groups=groups, cv=GroupKFold(2))
    assert len(read) == 2
    for dataset in read:  # a fold has whole patients, in order
        assert set(dataset.train.ids // 10).isdisjoint(dataset.validation.ids // 10)


def test_a_copy_of_the_label_is_used_only_if_allowed():
    table, labels, _ = patients()
    table["copy"] = labels
    with pytest.warns(UserWarning, match="'copy'"):
        model = afa.AcquisitionClassifier(1, **QUICK).fit(table, labels)
    assert model.score(table, labels) < 0.95
    assert model.set_params(allow=["copy"]).fit(table, labels).score(table, labels) == 1


def test_a_fit_is_silent_and_leaves_no_file_and_no_changed_state(tmp_path, monkeypatch, capfd):
    def state():
        seeds = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return seeds, torch.get_num_threads(), float(torch.tensor(1e-40) * 1) > 0

    monkeypatch.chdir(tmp_path)
    table, labels, _ = patients()
    before = state()
    model = afa.AcquisitionClassifier(2, params=toy.TINY).fit(table, labels)
    assert state() == before and not any(tmp_path.iterdir()) and capfd.readouterr() == ("", "")
    assert {"fixed_list", "refined", "stopped_list"} == set(model.policy_.curves["method"])


def test_labels_that_would_be_read_as_one_class_are_refused():
    table, labels, _ = patients()
    labels[:30] = "well"
    with pytest.raises(afa.InputError, match="spellings of one word"):
        afa.AcquisitionClassifier(**QUICK).fit(table, labels)


def test_importing_afa_imports_no_library():
    code = "import afa, sys; assert not {'sklearn', 'torch', 'polars', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
