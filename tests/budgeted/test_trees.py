import itertools
import math

import numpy as np
import pytest

from afa.budgeted import (
    Joint,
    NaiveBayes,
    TooLargeError,
    greedy_tree,
    optimal_tree,
    pac_sample_size,
)
from afa.budgeted.search import price_list
from afa.budgeted.trees.lattice import Lattice, search_size
from afa.core.errors import InputError
from afa.core.prices import Feature, to_units
from tests.budgeted.reference import REFERENCE, close


def binary_model(share, ones):
    return NaiveBayes([1 - share, share], [[[1 - one, one] for one in pair] for pair in ones])


def shape(tree):
    if tree.feature is None:
        return tree.decision
    return [tree.feature, *map(shape, tree.branches.values())]


def cost(tree, counted):
    return tree.expected_penalty + counted * tree.expected_price


def dearest_path(tree):
    return tree.price + max(map(dearest_path, tree.branches.values()), default=0)


@pytest.mark.parametrize("model", REFERENCE["models"], ids=lambda model: model["name"])
def test_reference_trees(model):
    if "rows" in model:
        rows = np.array(model["rows"])
        distribution = Joint(rows[:, :3], rows[:, 3], rows[:, 4])
    else:
        distribution = binary_model(model["share"], model["ones"])
    for row in (row for row in REFERENCE["trees"] if row["model"] == model["name"]):
        options = {key: model[key] for key in ("prices", "penalties")}
        tree = optimal_tree(distribution, row["budget"], count_prices=row["counted"], **options)
        greedy = greedy_tree(distribution, row["budget"], count_prices=row["counted"], **options)
        assert shape(tree) == row["tree"]
        assert cost(tree, row["counted"]) == close(row["value"])
        assert (tree.expected_price, tree.expected_penalty) == close((row["price"], row["penalty"]))
        assert cost(greedy, row["counted"]) == close(row["greedy"])
        assert greedy.feature == row["greedy_first"]


def every_tree_cost(outcomes, labels, weights, features, left, penalties, counted, paid=()):
    """The cost of each possible tree, with nothing minimised or remembered on the way."""
    stops = weights @ penalties[labels]
    costs = [stops]
    for index, feature in enumerate(features):
        fee_paid = any(features[other].group == feature.group for other in paid)
        price = feature.price + feature.group_fee * (not fee_paid)
        if index in paid or price > left:
            continue
        below = np.array([counted * price * weights.sum()])
        for outcome in np.unique(outcomes[:, index]):
            rows = outcomes[:, index] == outcome
            rest = features, left - price, penalties, counted, (*paid, index)
            branch = every_tree_cost(outcomes[rows], labels[rows], weights[rows], *rest)
            below = np.add.outer(below, branch).ravel()
        costs.append(below)
    return np.concatenate(costs)


@pytest.mark.parametrize("seed", range(40))
def test_the_optimum_equals_brute_force_and_greedy_never_beats_it(seed):
    random = np.random.default_rng(seed)
    sizes, classes = ([2, 2, 2], 3) if seed % 2 else ([2, 3, 2], 2)
    rows = np.array(list(itertools.product(*map(range, [*sizes, classes]))))
    outcomes, labels = rows[:, :-1], rows[:, -1]
    if seed % 3 == 0:
        tables = [random.dirichlet(np.ones(size), classes) for size in sizes]
        model = NaiveBayes(random.dirichlet(np.ones(classes) * 3), tables)
        weights = model.prior[labels] * math.prod(
            table[labels, column] for table, column in zip(tables, outcomes.T, strict=True)
        )
    else:
        weights = random.integers(20, size=len(rows)) * (random.random(len(rows)) < 0.6)
        model = Joint(outcomes, labels, weights, classes=classes)
        if seed % 3 == 1:
            model = Joint(outcomes.repeat(weights, 0), labels.repeat(weights), classes=classes)
    prices, fee = random.integers(1, 4, size=3), random.integers(3)
    features = [Feature(str(i), (), prices[i], *(("g", fee) if i != 1 else ())) for i in range(3)]
    penalties = random.integers(5, 60, (classes, classes)) * (1 - np.eye(classes))
    budget, counted = random.integers(1, 9), bool(random.integers(2))

    options = {"prices": features, "penalties": penalties, "count_prices": counted}
    tree, greedy = optimal_tree(model, budget, **options), greedy_tree(model, budget, **options)
    data = outcomes, labels, weights / weights.sum()
    assert cost(tree, counted) == close(
        every_tree_cost(*data, features, budget, penalties, counted).min()
    )
    assert cost(greedy, counted) >= cost(tree, counted) - 1e-9
    assert max(dearest_path(tree), dearest_path(greedy)) <= budget


def test_a_case_that_lacks_the_feature_pays_nothing_and_takes_the_decision_so_far():
    outcomes, labels = [[0]] * 4 + [[1]] * 3 + [[-1]] * 3, [0] * 4 + [1] * 3 + [0, 0, 1]
    tree = optimal_tree(Joint(outcomes, labels), 2, prices=[2])
    assert (tree.expected_price, tree.expected_penalty) == close((1.4, 0.1))


def test_the_size_estimate_is_exact_when_small_and_near_when_sampled():
    features = [Feature(str(i), (), 1 + i % 3, *(("g", 2) if i % 2 else ())) for i in range(7)]
    model, prices = binary_model(0.5, [(0.3, 0.6)] * 7), price_list(features, 7)
    states = sum(len(level.keys) for level in Lattice(model, prices, to_units(8)).levels)
    assert search_size(model.sizes, prices, to_units(8), np.inf, 2) == states
    estimate = search_size(np.full(40, 2), price_list(None, 40), to_units(6), np.inf, 2)
    assert estimate == pytest.approx(sum(math.comb(40, k) * 2**k for k in range(7)), rel=0.2)


def test_a_large_search_is_refused_with_its_size_and_greedy_still_works():
    model = binary_model(0.5, [(0.3, 0.6)] * 60)
    with pytest.raises(TooLargeError, match=r"about \d.*e\+\d+ states.*greedy"):
        optimal_tree(model, 8)
    assert greedy_tree(model, 8).feature == 0


def test_pac_sample_size_follows_the_count_of_trees():
    trees = 2
    for _ in range(3):
        trees = 2 + 5 * trees**2
    found = pac_sample_size(
        features=5, outcomes=2, depth=3, classes=2, largest_cost=4, epsilon=0.5, delta=0.1
    )
    assert found == math.ceil(2 * 4**2 / 0.5**2 * math.log(2 * trees / 0.1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: optimal_tree(m, -1), "budget"),
        (lambda m: optimal_tree(m, math.nan), "budget"),
        (lambda m: optimal_tree(m, 1, prices=[1, 1]), "1 features but 2 prices"),
        (lambda m: optimal_tree(m, 1, prices=[-1]), "price of feature 0"),
        (lambda m: optimal_tree(m, 1, penalties=[[0, 1]]), "2 × 2"),
        (lambda m: NaiveBayes([0.5, 0.6], m.likelihoods), "sum to 1"),
        (lambda m: Joint([[0.5]], [0]), "whole numbers"),
        (lambda m: Joint([[0], [1]], [0]), "one row for each label"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call(binary_model(0.5, [(0.3, 0.6)]))
