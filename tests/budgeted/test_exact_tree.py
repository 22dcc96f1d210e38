import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from afa.batch import predict
from afa.budgeted import Joint, TooLargeError
from afa.budgeted.settings import ExactTreeSettings
from afa.budgeted.trees.exact_tree import as_method
from afa.budgeted.trees.planning import OptimalPlanner, grow_tree, tree_problem
from afa.budgeted.trees.table_tree import Bins, fit_table_tree
from afa.budgeted.trees.training import regularised_tree, train_exact_tree
from afa.budgeted.trees.wording import as_text, flowchart, row_evidence
from afa.core.prices import Feature
from afa.core.saved_method import SavedMethod
from afa.core.state import STOP
from afa.policy import Policy
from afa.saved import load
from afa.storage.parts import ARRAYS_FILE
from afa.storage.policy_folder import read_policy, write_policy
from tests import toy


def train(dataset, **settings):
    return train_exact_tree(dataset, ExactTreeSettings(**settings))


def fit(dataset, **settings):
    chosen = ExactTreeSettings(**settings)
    if chosen.cross_validated:
        return regularised_tree(dataset.schema, dataset.development, chosen)[0]
    return fit_table_tree(dataset.schema, dataset.development, chosen)


@pytest.fixture(scope="module", params=[{}, {"smoothing": 2}, {"distribution": "naive_bayes"}])
def fitted(request):
    return fit(toy.clinic(count=600), **request.param)


@pytest.fixture(scope="module")
def clinic(fitted):
    return toy.clinic(count=600), as_method(fitted)


@pytest.fixture(scope="module")
def xor():
    """The label is x0 XOR x1; x2 agrees with it four times in five, and x3 is noise."""
    random = np.random.default_rng(0)
    values = random.integers(2, size=(1000, 4))
    labels = values[:, 0] ^ values[:, 1]
    values[:, 2] = labels ^ (random.random(1000) < 0.2)
    dataset = toy.split(toy.plain_schema(4, 2), values, labels)
    return dataset, train(dataset)


def test_the_loop_follows_the_drawn_tree(clinic, fitted):
    dataset, method = clinic
    free = dataset.schema.price_list.free
    cases = dataset.test[~np.isnan(dataset.test.values).any(axis=1)]
    root, trace = grow_tree(fitted.planner), method.run(cases)
    decisions = method.decide(trace.probabilities[:, -1])
    assert trace.lengths.max() >= 2
    for row, outcomes in enumerate(fitted.bins.outcomes(cases.values)):
        node, path = root, []
        while node.feature is not None:
            path += [node.feature] * (not free[node.feature])
            if outcomes[node.feature] not in node.branches:
                break
            node = node.branches[outcomes[node.feature]]
        assert trace.order[row, : trace.lengths[row]].tolist() == path
        assert decisions[row] == node.decision


def test_a_smaller_budget_gives_the_tree_trained_for_it(clinic, fitted):
    (dataset, method), tree = clinic, fitted
    cases = dataset.test[~np.isnan(dataset.test.values).any(axis=1)]
    for budget in (0.05, 3, 6.4, 10):
        small = replace(tree.bins, schema=replace(dataset.schema, budget=budget))
        trace, own = method.run(cases, budget), as_method(replace(tree, bins=small))
        assert trace.spent.max() <= budget
        assert np.array_equal(trace.order, own.run(cases).order)


def test_unbought_values_change_nothing(clinic):
    dataset, method = clinic
    cases, schema = dataset.test, dataset.schema
    trace = method.run(cases)
    bought = (trace.order[:, :, None] == schema.owners).any(axis=1)
    hidden = ~bought & ~schema.price_list.free[schema.owners] & ~np.isnan(cases.values)
    again = method.run(replace(cases, values=np.where(hidden, np.float32(1), cases.values)))
    assert np.array_equal(again.order, trace.order)
    assert np.array_equal(again.probabilities, trace.probabilities)


def test_saving_and_loading(clinic, tmp_path):
    dataset, method = clinic
    write_policy(SavedMethod.of(method), "exact_tree", tmp_path / "policy")
    before, after = (
        method.run(dataset.test),
        read_policy(tmp_path / "policy")[0].run(dataset.test),
    )
    assert np.array_equal(before.order, after.order)
    assert np.array_equal(before.probabilities, after.probabilities)


@pytest.mark.parametrize("stored", [1, 3])
def test_a_tree_that_was_stored_as_rows_can_be_saved_again(tmp_path, stored):
    archive = Path(__file__).parents[1] / "interface" / f"format{stored}.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    old, cases = load(tmp_path / "policies/exact_tree"), tmp_path / "cases.csv"
    old.save(tmp_path / "again")
    assert predict(load(tmp_path / "again"), cases).equals(predict(old, cases))


@pytest.mark.parametrize("settings", [{}, {"smoothing": 0}, {"distribution": "naive_bayes"}])
def test_a_saved_tree_tells_nothing_of_one_patient(tmp_path, settings):
    random = np.random.default_rng(0)
    values = np.column_stack([random.normal(size=200), random.integers(2, size=(200, 5))])
    labels = (values[:, 0] > 0) ^ (random.random(200) < 0.1)
    features = Feature("x0", ("x0",)), Feature("panel", tuple(f"x{i}" for i in range(1, 6)))
    dataset = toy.split(replace(toy.plain_schema(6, 2), features=features), values, labels)
    method, rows = train(dataset, **settings), dataset.development
    write_policy(SavedMethod.of(method), "exact_tree", tmp_path / "policy")

    arrays = load_file(tmp_path / "policy" / ARRAYS_FILE).values()
    assert max(map(len, arrays)) < len(rows) / 5
    assert not any(np.isin(array, rows.values[:, 0]).any() for array in arrays)
    (panel,) = (array for array in arrays if array.shape[1:] == (5,))
    assert all((rows.values[:, 1:] + 1 == codes).all(axis=1).sum() >= 5 for codes in panel[1:])
    if "distribution" not in settings:
        nodes = [(method.selector.roots[0], fit(dataset, **settings).bins.outcomes(rows.values))]
        for node, reached in nodes:
            assert len(reached) >= 5
            branches = ((at, branch) for at, branch in enumerate(node["branches"]) if branch)
            nodes += [(b, reached[reached[:, node["feature"]] == at]) for at, b in branches]
        assert len(nodes) > 2


def test_a_test_that_often_cannot_be_had_has_its_own_planned_branch():
    """x2 is nearly the label; without it, only the pair x0, x1 tells."""
    random = np.random.default_rng(0)
    values = random.integers(2, size=(600, 3)).astype(float)
    labels = values[:, 0] != values[:, 1]
    values[:, 2] = np.where(random.random(600) < 0.3, np.nan, labels)
    features = Feature("x0", ("x0",), 5), Feature("x1", ("x1",), 5), Feature("x2", ("x2",), 1)
    schema = replace(toy.plain_schema(3, 10), features=features, priced=True)
    dataset = toy.split(replace(schema, penalties=((0, 25), (25, 0))), values, labels)
    trace = train(dataset, smoothing=1).run(dataset.test)
    assert np.array_equal(trace.probabilities[:, -1].argmax(axis=1), dataset.test.labels)
    assert np.array_equal(trace.spent[:, -1], np.where(np.isnan(dataset.test.values[:, 2]), 10, 1))


def test_a_known_result_counts_though_the_tree_could_not_afford_it(xor):
    features = tuple(Feature(f"x{i}", (f"x{i}",), 9 if i == 2 else 1) for i in range(4))
    schema = replace(xor[0].schema, features=features, budget=1, priced=True)
    policy = Policy(train(replace(xor[0], schema=schema), smoothing=2), "exact_tree")
    for result in (0, 1):
        case = policy.start(known={"x2": result})
        assert case.probabilities[result] == pytest.approx(0.8, abs=0.06)


def test_a_live_user_may_buy_anything_in_any_order(clinic):
    dataset, method = clinic
    random, schema = np.random.default_rng(0), dataset.schema
    for _ in range(15):
        case = Policy(method, "exact_tree").start(budget=(budget := random.uniform(0, 44)))
        while (feature := case.next_feature()) is not None:
            if random.random() < 0.5:
                feature = list(case.affordable)[random.integers(len(case.affordable))]
            results = {
                name: random.normal() if random.random() < 0.8 else None for name in feature.columns
            }
            case.observe({"ward": "b"} if feature.name == "ward" else results)
        assert case.spent <= budget and case.decision in schema.classes
        assert sum(case.probabilities.values()) == pytest.approx(1)


def test_with_prices_it_plans_for_the_budget_that_it_is_given(xor):
    dataset = replace(xor[0], schema=replace(xor[0].schema, priced=True))
    method = train(dataset)
    two, one = method.run(dataset.test), method.run(dataset.test, 1)
    assert (two.order == [0, 1]).all() and (one.order == [2]).all()
    assert np.array_equal(two.probabilities[:, -1].argmax(axis=1), dataset.test.labels)


def test_a_refused_feature_falls_to_the_next_best_and_an_unasked_one_is_used(xor):
    dataset, method = xor
    values = dataset.test.values.copy()
    values[:, :2] = np.nan
    assert (method.run(replace(dataset.test, values=values)).order[:, 0] == 2).all()
    case = Policy(method, "exact_tree").start()
    case.observe({"x1": 1})
    assert case.next_feature().name == "x0"
    case = Policy(method, "exact_tree").start()
    case.observe({"x3": 1})
    assert case.next_feature().name == "x2"


def test_prices_are_counted_only_where_there_are_penalties(xor):
    dataset, _ = xor
    cheap_errors = replace(dataset, schema=replace(dataset.schema, penalties=((0, 1), (1, 0))))
    assert (train(cheap_errors).run(dataset.test).order == STOP).all()
    assert (train(cheap_errors, prices="bounded").run(dataset.test).lengths == 2).all()


def test_smoothing_keeps_the_tree_from_chasing_noise():
    random = np.random.default_rng(0)
    values = random.integers(2, size=(200, 6))
    labels = values[:, 0] ^ (random.random(200) < 0.1)
    dataset = toy.split(toy.plain_schema(6, 6), values, labels)
    trees = (train(dataset, smoothing=s).out_of_fold() for s in (0, 2))
    spent = [tree.run(dataset.test).spent[:, -1].mean() for tree in trees]
    assert spent[0] > 2 and spent[1] == 1


def test_a_feature_gains_nothing_by_being_missing():
    # Feature 0 marks a group of class 0, in which only one case has feature 1.
    outcomes, labels = [[0, 0]] + [[0, -1]] * 19 + [[1, -1]] * 20, [0] * 20 + [1] * 20
    problem = tree_problem(Joint(outcomes, labels), 2, None, [[0, 1], [3, 0]], False)
    tree = grow_tree(OptimalPlanner(replace(problem, smoothing=2)))
    assert tree.feature == 0 and tree.branches[0].feature is None


def test_a_large_search_is_refused():
    with pytest.raises(TooLargeError, match="states"):
        train(toy.gated(branches=50, budget=20))


def test_the_flowchart_merges_branches_and_names_real_values():
    values = np.tile([[0.1], [0.2], [0.3], [0.4]], (50, 1))
    schema = replace(toy.plain_schema(1, 3), features=(Feature("scan", ("x0",), 2.5),))
    dataset = toy.split(schema, values, values[:, 0] == 0.3)
    tree = fit(dataset, bins=4, smoothing=0)
    assert as_text(flowchart(grow_tree(tree.planner), tree.bins)).splitlines() == [
        "Get scan (price 2.50)",
        "├─ ≤ 0.2 or > 0.3 → Decide y = 0 (100% likely; 75% of cases)",
        "└─ > 0.2 and ≤ 0.3 → Decide y = 1 (100% likely; 25% of cases)",
    ]


def test_a_panel_lists_its_results_and_ends_in_a_default():
    values = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1))
    schema = replace(toy.plain_schema(2, 1), features=(Feature("pair", ("x0", "x1")),))
    tree = fit(toy.split(schema, values, values.all(axis=1)), smoothing=0)
    assert as_text(flowchart(grow_tree(tree.planner), tree.bins)).splitlines()[1:] == [
        "├─ x0 > 0, x1 > 0 → Decide y = 1 (100% likely; 25% of cases)",
        "└─ any other result → Decide y = 0 (100% likely; 75% of cases)",
    ]


def test_a_leaf_does_not_give_the_outcomes_of_a_few_patients():
    evidence = row_evidence(np.array([[0]] * 4 + [[1]] * 6), np.array([1] * 9 + [0]))
    assert "5 of 6" in evidence([((0, 1),)], 1) and "4" not in evidence([((0, 0),)], 1)


def test_cuts_follow_the_labels_or_else_split_evenly():
    values, schema = np.arange(90, dtype=np.float32)[:, None], toy.plain_schema(1, 1)
    assert Bins.fit(schema, values, 3).cuts[0].tolist() == [29.5, 59.5]
    assert Bins.fit(schema, values, 3, values[:, 0] > 80).cuts[0].tolist() == [80.5]
    assert Bins.fit(schema, values * 1.234, 2, values[:, 0] > 40).cuts[0].tolist() == [50]
