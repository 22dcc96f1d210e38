from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.dataset import Cases, Dataset
from afa.core.folds import folds, training_view
from afa.core.significance import clearly_positive
from afa.models.classifier import Classifier
from afa.models.training import Run
from afa.selectors.fixed_list import train_fixed_list
from afa.selectors.settings import FixedListSettings
from tests import toy


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.integers(0, 999), st.integers(2, 5))
def test_a_group_is_whole_in_folds_and_samples(seed, count):
    random = np.random.default_rng(seed)
    groups = random.integers(100, size=300)
    cases = Cases(np.arange(300), np.zeros((300, 1)), random.integers(2, size=300), groups)
    assert len(np.unique(np.stack([groups, folds(cases, count)]), axis=1).T) == len(set(groups))
    assert set(folds(cases, count)) == set(range(count))
    sample = cases.sample(120, seed)
    assert 100 < len(sample) <= 120 and np.isin(groups, sample.groups).sum() == len(sample)
    assert (Cases.join([cases, sample]).groups == [*groups, *sample.groups]).all()


def test_a_column_that_only_tells_patients_apart_does_not_outrank_a_marker():
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(100), 12)
    labels = random.integers(2, size=100)[patients]
    values = np.column_stack([random.normal(size=100)[patients], labels + random.normal(size=1200)])
    rows = toy.split(toy.plain_schema(2, 1), values, labels)
    splits = rows.train, rows.validation, rows.test
    grouped = Dataset(rows.schema, *(replace(s, groups=patients[s.ids]) for s in splits))
    models = Classifier(None, None, None)
    orders = [
        train_fixed_list(d, models, FixedListSettings(), Run()).selector.order
        for d in (rows, grouped)
    ]
    assert orders == [[0], [1]]


def test_a_sensitivity_target_keeps_the_validation_cases_from_training():
    dataset = toy.gated()
    assert training_view(dataset) is dataset
    view = training_view(replace(dataset, schema=replace(dataset.schema, sensitivity=0.9)))
    assert sorted([*view.train.ids, *view.validation.ids]) == dataset.train.ids.tolist()


def test_few_groups_show_no_gain_however_many_rows_they_have():
    gains = np.random.default_rng(0).normal(0.3, 1, 1000)
    assert not clearly_positive(gains, 1.645, np.arange(1000) % 4)
    assert clearly_positive(gains, 1.645, np.arange(1000) % 40)
