"""`--mean-budget`: new cases keep it, under every aim, and the money is used."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from afa import InputError, Policy, load
from afa.choosing.aims import ScoreAim
from afa.choosing.frontier import Limits
from afa.choosing.mean_budget import affordable
from afa.choosing.settings import EvaluateSettings
from afa.metrics.measure import measure, run_policy
from afa.policy import method_of
from afa.reading.table_dataset import dataset_from_table
from afa.stopping.fitting import with_stop_rule
from tests.evaluation.handmade import choice_of, methods, routed

PENALTIES = ((0, 200), (200, 0))


def limited(mean_budget, name="stage2", penalties=None, **fields):
    dataset = routed(900, penalties=penalties)
    dataset = replace(dataset, schema=replace(dataset.schema, mean_budget=mean_budget, **fields))
    method = methods(dataset.schema)[name]
    if penalties or fields.get("rounds"):
        method = with_stop_rule(method, dataset, 0)
    return choice_of(dataset, {name: method}).limited(name), dataset.test


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"name": "stopped_list"},
        {"penalties": PENALTIES},
        {"penalties": PENALTIES, "rounds": 2},
    ],
)
def test_the_saved_policy_keeps_the_mean_and_uses_most_of_it(tmp_path, options):
    method, test = limited(7, **options)
    Policy(method, "stage2").save(tmp_path / "policy")
    saved = method_of(load(tmp_path / "policy"))
    figures = measure(run_policy(saved, saved.budget, test)).figures
    # Every test that tells anything costs 12.1, so no cap of 7 could beat chance.
    assert 4 < figures["mean_spend"].value <= 7 and figures["auroc"].value > 0.65


def test_it_holds_beside_a_sensitivity():
    found = [limited(most, "stopped_list", positive=1, sensitivity=0.9) for most in (None, 16)]
    free, bound = (measure(run_policy(m, m.budget, test)).figures for m, test in found)
    assert 12 < bound["mean_spend"].value <= 16 < free["mean_spend"].value
    assert bound["sensitivity"].value > 0.9 and bound["specificity"].value > 0.3


def test_a_mean_budget_that_is_ample_is_not_spent():
    ample, test = limited(27)
    assert ample.run(test).spent[:, -1].mean() < 13


def test_a_refit_that_spends_more_than_its_folds_is_held_back():
    dataset = routed(100)
    dataset = replace(dataset, schema=replace(dataset.schema, mean_budget=13))
    aim = ScoreAim(dataset, EvaluateSettings(), dataset.validation)
    limits = affordable({Limits(22.2): 12.2, Limits(12.2): 5, Limits(0): 0}, 13)
    assert limits.budget == 22.2
    assert aim.limited(methods(dataset.schema)["fixed_list"], limits).budget == 12.2


@pytest.mark.parametrize(
    "amount, always, cause",
    [(31, "no", "--budget"), (9, "no", "cheapest costs 10"), (19, "yes", "always.*'b'.*20")],
)
def test_an_impossible_one_is_refused_with_its_cause(amount, always, cause):
    a, b, luck = np.random.default_rng(0).normal(size=(3, 200))
    table = pl.DataFrame({"a": a, "b": b, "y": a + luck > 0})
    prices = pl.DataFrame({"column": ["a", "b"], "price": [10, 20], "always": ["no", always]})
    with pytest.raises(InputError, match=cause):
        dataset_from_table(table, "y", prices=prices, mean_budget=amount)
