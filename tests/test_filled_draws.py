"""Where results are filled in, a patient counts once, and every draw counts."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from afa.budgeted.settings import ExactTreeSettings
from afa.budgeted.trees.table_tree import fit_table_tree
from afa.budgeted.trees.training import save_tree
from afa.core.folds import training_view
from afa.core.saved_method import SavedMethod
from afa.metrics.intervals import Interval
from afa.metrics.measure import calibration_bins, run_policy
from afa.metrics.pooling import pooled
from afa.models.cross_fitting import Candidate
from afa.models.scaling import NormalScores
from afa.models.tables.filling import filled, with_gaps_filled
from afa.running.validating import read_labelled
from afa.selectors.flowchart.distilling import flowchart_candidate
from afa.selectors.lists import FixedOrder
from afa.storage.policy_folder import read_policy
from tests.test_not_ordered import ByLactate, everyone, lactate_for_all, patients, read, recorded


@pytest.fixture(scope="module")
def dataset():
    return with_gaps_filled(read(recorded(patients(150))), 0)


def test_scaling_stores_no_value_of_one_patient(dataset):
    cases = training_view(dataset).train
    knots = NormalScores.fit(cases.values, cases.measured).knots
    assert np.isin(NormalScores.fit(cases.values).knots[1], cases.values[:, 1]).any()
    assert not np.isin(knots[[0, 1, 3, 4]], cases.values[:, [0, 1, 3, 4]]).any()


def test_a_flowchart_counts_each_patient_once(dataset):
    teacher = Candidate(dataset.schema, FixedOrder([1]), ByLactate())
    chart = flowchart_candidate(teacher, [training_view(dataset)]).selector.chart
    counts = [box.cases for box in chart.boxes() if box.cases]
    assert sum(counts) == len(dataset.development) and min(counts) >= 5


def test_an_exact_tree_cuts_at_no_donor_s_value_and_knows_its_rows(dataset, tmp_path):
    values, gaps = dataset.train.values.copy(), dataset.train.filled[:, 1]
    well = dataset.train.labels == 0
    values[:, 1] += 10 * ~well
    values[gaps & well, 1] = values[~gaps & well, 1].max()
    cases = replace(dataset.train, values=values)
    tree = fit_table_tree(dataset.schema, cases, ExactTreeSettings(), greedy=True)
    assert len(tree.bins.cuts[1]) and not np.isin(tree.bins.cuts[1], values[:, 1]).any()

    everything = everyone(with_gaps_filled(read(recorded(patients(900), chances=0.8)), 0))
    save_tree(tree, tmp_path / "tree", everything)
    profile = read_policy(tmp_path / "tree")[0].profile
    assert profile.seen(everything.as_recorded.values).sum() == profile.recognisable > 0


def test_validation_rows_need_have_no_gap():
    gappy, whole = read(recorded(patients(60))), read(patients(60))
    view = training_view(with_gaps_filled(replace(gappy, validation=whole.validation), 0))
    assert len(view.development.each_once) == len(whole.development) < len(view.development)


def test_a_panel_is_filled_though_one_of_its_columns_is_wholly_empty():
    dataset = read(recorded(patients(200)))
    cases = everyone(dataset)
    cases.values[:, 4] = np.nan
    empty = np.isnan(filled(dataset.schema, cases).values).mean(axis=0)
    assert empty.tolist() == [0, 0, 0, 0, 1]


def test_an_unseen_category_is_not_filled_in(dataset):
    table = recorded(patients(200, seed=1))
    table = table.with_columns(
        ecg=pl.when(pl.int_range(200) < 7).then(pl.lit("paced")).otherwise("ecg")
    )
    found = read_labelled(SavedMethod.of(lactate_for_all(dataset.schema)), table)
    for draw in found.cases.draws:
        assert np.flatnonzero(np.isnan(draw.values[:, 2])).tolist() == list(range(7))
    assert not any("No row" in note for note in found.notes)


def test_a_pooled_difference_may_cross_zero_and_a_share_may_not():
    draws = [Interval(value, value - 0.01, value + 0.01) for value in (0.02, 0.03, 0.2)]
    found = pooled([dict.fromkeys(("error", "score_vs_list", "mean_saving"), d) for d in draws])
    assert found["mean_saving"] == found["score_vs_list"]
    assert found["error"].low == 0 > found["score_vs_list"].low == pooled(draws, signed=True).low


def test_curves_and_counts_are_averaged():
    found = pooled([{"scores": np.array([0.5, s]), "cases": n} for s, n in ((0.5, 10), (1.0, 20))])
    assert found["scores"].tolist() == [0.5, 0.75] and found["cases"] == 15


def test_calibration_bins_are_the_same_in_every_draw(dataset):
    decided = run_policy(lactate_for_all(dataset.schema), 10, everyone(dataset))

    def stating(risks):
        risks = np.repeat(risks, 50)
        return replace(decided, probabilities=np.column_stack([1 - risks, risks]))

    bins = calibration_bins(stating([0.1, 0.5, 0.5]), stating([0.5, 0.5, 0.9]))
    assert [(one.cases, one.stated) for one in bins] == [(100, 0.5)]
