"""Every method that is trained under a hospital's rules keeps them."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from afa.choosing.selection import FIXED_PANEL
from afa.choosing.settings import EvaluateSettings
from afa.core.acquisition import acquire
from afa.graph import run_steps
from afa.models.training import Run
from afa.reading.table_dataset import dataset_from_table
from afa.selectors.lists import FixedOrder
from afa.steps.select import choose
from afa.stopping import training
from tests import toy
from tests.core.test_hospital_rules import check_rules
from tests.methods.conftest import ALL_RIVALS, CLASSIFIER

pytestmark = pytest.mark.slow

PRICES = pl.DataFrame(
    [
        ("age", 0, None, None, None),
        ("swab", 2, None, "yes", None),
        ("creatinine", 5.12, None, None, None),
        *((name, 8.46, "basic", None, None) for name in ("creatinine", "potassium")),
        *((name, 9, "liver", None, None) for name in ("potassium", "albumin")),
        *((name, 10.56, "full", None, None) for name in ("creatinine", "potassium", "albumin")),
        ("scan", 20, None, None, "age >= 18 and creatinine < 1"),
    ],
    schema=["column", "price", "panel", "always", "only_if"],
    orient="row",
)


@pytest.fixture(scope="module")
def trained():
    random, names = np.random.default_rng(0), ["swab", "creatinine", "potassium", "albumin", "scan"]
    values = random.normal(size=(400, 5))
    labels = values[:, 1:].sum(axis=1) + 0.3 * random.normal(size=400) > 0
    table = pl.DataFrame(values, names).with_columns(age=random.integers(5, 90, 400), ill=labels)
    errors = {"true": ["false", "true"], "decided": ["true", "false"], "penalty": [900, 900]}
    dataset, _ = dataset_from_table(table, "ill", prices=PRICES, penalties=pl.DataFrame(errors))
    # Folds, tuning and good stop rules only take time here.
    rivals = ALL_RIVALS | {"exact_tree": {"smoothing": 1}}
    quick = toy.TINY | {"rivals": rivals, "classifier": CLASSIFIER | {"held_out_cases": 0}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "TREES", 4)
        trained = run_steps(dataset, toy.settings(quick), Run())
        choice = choose(dataset, trained, EvaluateSettings(), 0, imposed=FIXED_PANEL)
    return dataset, choice.candidates


def test_every_method_keeps_the_rules_under_any_budget(trained):
    (dataset, methods), seen = trained, Counter()
    assert len(methods) > 12
    for method in methods.values():
        for budget in (None, 2, 14):
            seen += check_rules(method, dataset.test, budget)
    assert seen["mandatory"] and seen["condition"]


def test_the_fixed_list_takes_the_panel_that_holds_all_that_matters(trained):
    dataset, methods = trained
    order = methods["fixed_list"].run(dataset.test, 14).order
    assert {dataset.schema.features[index].name for index in order.ravel()} == {"swab", "full"}


@pytest.mark.parametrize("name", ["stage2", "refined", "fixed_list", "gdfs"])
def test_a_predictor_knows_a_column_however_it_was_bought(trained, name):
    dataset, methods = trained
    schema, names = dataset.schema, [feature.name for feature in dataset.schema.features]

    def believed(*bought):
        selector = FixedOrder(list(map(names.index, bought)))
        return acquire(schema, selector, methods[name].predictor, dataset.test).probabilities[:, -1]

    np.testing.assert_allclose(believed("basic", "liver"), believed("full"), atol=1e-4)
    np.testing.assert_allclose(believed("creatinine", "liver"), believed("full"), atol=1e-4)
