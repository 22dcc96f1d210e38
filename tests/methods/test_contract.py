"""What every method promises, with and without prices, on tables and on images."""

from dataclasses import replace

import numpy as np
import pytest

from afa.choosing.selection import BY_HAND, FIXED_PANEL, TWO_STEP_LIST
from afa.core.method import Method
from afa.core.prices import to_units
from afa.core.state import STOP
from afa.graph import METHODS, run_steps
from afa.metrics.sweeps import outcomes_at
from afa.models.training import Run
from afa.policy import method_of
from afa.selectors.information_gain.tables import Refining
from afa.steps.select import chosen_policy
from afa.storage.parts import load_part, save_part
from tests import toy
from tests.methods.conftest import choice_on, choose_among_all
from tests.toy import settings

pytestmark = pytest.mark.slow

DEPLOYABLE = [name for name, spec in METHODS.items() if not spec.control]


@pytest.fixture
def methods(trained, name):
    dataset, methods = trained
    kinds = ["tables"] if name in BY_HAND else METHODS[name].trainers
    if kinds and dataset.schema.modality not in kinds:
        pytest.skip("not for this kind of data")
    return methods


def bought_mask(schema, order):
    mask = np.zeros((len(order), len(schema.features) + 1), dtype=bool)
    np.put_along_axis(mask, order, True, axis=1)
    return mask[:, :-1]


@pytest.mark.parametrize("name", METHODS)
def test_keeps_the_budget_and_buys_only_what_can_be_had_once(trained, methods, name):
    dataset, _ = trained
    schema, cases = dataset.schema, dataset.test
    budgets = np.random.default_rng(0).uniform(0, schema.budget + 1, len(cases)).round(1)
    budgets = budgets.clip(max=schema.budget)
    trace = methods[name].run(cases, budgets)
    mask = bought_mask(schema, trace.order)
    assert mask.any()
    assert (mask.sum(axis=1) == trace.lengths).all()
    assert not (mask & (schema.price_list.free | ~schema.layout.available(cases.values))).any()
    # Each round pays its own fees.
    rounds = trace.step_rounds if methods[name].stop.rounds else np.ones_like(trace.order)
    orders = (np.where(rounds == number, trace.order, STOP) for number in np.unique(rounds))
    bills = sum(schema.price_list.totals(bought_mask(schema, order)) for order in orders)
    for bill, spent, budget in zip(bills, trace.spent[:, -1], budgets, strict=True):
        assert bill == to_units(spent) <= to_units(budget)
    np.testing.assert_allclose(trace.probabilities.sum(axis=2), 1, atol=1e-4)


@pytest.mark.parametrize("name", [*DEPLOYABLE, "random"])
def test_ignores_labels_and_unbought_values(trained, methods, name):
    dataset, _ = trained
    schema, cases = dataset.schema, dataset.test
    budget = schema.budget - 0.1 * schema.priced  # so that no method can buy everything
    trace = methods[name].run(cases, budget)
    seen = (bought_mask(schema, trace.order) | schema.price_list.free)[:, schema.owners]
    hidden = ~seen & ~np.isnan(cases.values)
    assert hidden.any()
    altered = replace(cases, values=np.where(hidden, 1, cases.values), labels=1 - cases.labels)
    again = methods[name].run(altered, budget)
    np.testing.assert_array_equal(again.order, trace.order)
    np.testing.assert_array_equal(again.probabilities, trace.probabilities)


@pytest.mark.parametrize("name", [*DEPLOYABLE, "random"])
def test_a_case_does_not_depend_on_its_batch(trained, methods, name):
    dataset, _ = trained
    together = methods[name].run(dataset.test)
    for row in range(4):
        alone = methods[name].run(dataset.test[row : row + 1]).padded(together.order.shape[1])
        np.testing.assert_array_equal(alone.order[0], together.order[row])
        np.testing.assert_allclose(alone.probabilities[0], together.probabilities[row], atol=1e-4)


@pytest.mark.parametrize("name", DEPLOYABLE)
def test_survives_saving(trained, methods, name, tmp_path):
    dataset, _ = trained
    save_part(methods[name], tmp_path)
    before = methods[name].run(dataset.test)
    after = load_part(tmp_path, dataset.schema, Method).run(dataset.test)
    np.testing.assert_array_equal(after.order, before.order)
    np.testing.assert_allclose(after.probabilities, before.probabilities, atol=1e-6)


@pytest.mark.parametrize("trained", ["gated"], indirect=True)
@pytest.mark.parametrize("name", [n for n in DEPLOYABLE if n not in (FIXED_PANEL, TWO_STEP_LIST)])
def test_without_prices_a_smaller_budget_is_a_prefix(trained, name):
    dataset, methods = trained
    full = methods[name].run(dataset.test).padded(3).order
    short = methods[name].run(dataset.test, 2).padded(2).order
    assert (short != STOP).any()
    np.testing.assert_array_equal(short, full[:, :2])


def test_test_rows_change_nothing_that_is_learned(tmp_path):
    dataset, first = choice_on("clinic")
    other = replace(toy.clinic(seed=1).test, ids=dataset.test.ids)
    for index, choice in enumerate([first, choose_among_all(replace(dataset, test=other))]):
        for name in DEPLOYABLE:
            save_part(choice.candidates[name], tmp_path / str(index) / name)
        chosen = method_of(chosen_policy(choice))
        untested = replace(chosen.protocol, tested=None)  # those figures report on the test rows
        save_part(replace(chosen, protocol=untested), tmp_path / str(index) / "chosen")
    files = sorted((tmp_path / "0").rglob("*.*"))
    assert len(files) == 2 * (len(DEPLOYABLE) + 1)
    for file in files:
        assert file.read_bytes() == (tmp_path / "1" / file.relative_to(tmp_path / "0")).read_bytes()


def test_predicting_only_at_the_end_gives_the_same_decisions():
    dataset = toy.clinic(penalties=None)
    tiny, run = settings(toy.TINY), Run()
    trained = run_steps(dataset, tiny, run)
    inputs = trained["classifier"], trained["fixed_list"]
    method = Refining(dataset, *inputs, tiny.refine, run).candidates()[0]
    whole, quick = method.run(dataset.test, 13), method.run(dataset.test, 13, ends_only=True)
    assert len(set(whole.lengths)) > 1 and np.isnan(quick.probabilities[:, 0]).all()
    np.testing.assert_array_equal(quick.order, whole.order)
    np.testing.assert_allclose(quick.probabilities[:, -1], whole.probabilities[:, -1], atol=1e-5)
    at_ends, stepwise = (outcomes_at(method, dataset.test, [5, 13], [c]) for c in (None, 1.1))
    np.testing.assert_array_equal(at_ends.spent, stepwise.spent)
    np.testing.assert_allclose(at_ends.beliefs, stepwise.beliefs, atol=1e-5)


@pytest.mark.parametrize("trained", ["clinic"], indirect=True)
def test_with_penalties_every_method_that_may_stop_has_a_stop_rule(trained):
    _, methods = trained
    stopping = [n for n in methods if METHODS[n].stops and not METHODS[n].self_contained]
    assert "student" in stopping
    assert all(methods[name].stop.price or methods[name].stop.rounds for name in stopping)
