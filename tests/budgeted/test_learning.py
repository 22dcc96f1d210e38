import itertools

import numpy as np
import pytest
from scipy.stats import dirichlet_multinomial

from afa.budgeted import TooLargeError, learn_naive_bayes, optimal_purchases, optimal_tree
from afa.budgeted.learning import losses
from afa.budgeted.learning.learner import STRATEGIES
from afa.budgeted.learning.losses import GiniLoss, TreeLoss
from afa.budgeted.learning.strategies import HEURISTICS, Purchase, Situation
from afa.budgeted.trees.distributions import Beliefs
from afa.budgeted.trees.planning import tree_problem
from afa.core.prices import Feature, to_units
from tests.budgeted.reference import REFERENCE, close


def random_beliefs(seed, sizes=(2, 3, 2), classes=3):
    random = np.random.default_rng(seed)
    counts = tuple(random.integers(1, 6, (classes, size)).astype(float) for size in sizes)
    return Beliefs(random.dirichlet(np.full(classes, 5)), counts)


def gini(beliefs):
    model = beliefs.model
    vectors = np.array(list(itertools.product(*map(range, model.sizes))))
    joint = model.prior * model.table[vectors + model.offsets].prod(axis=1)
    return (joint * (1 - joint / joint.sum(axis=1, keepdims=True))).sum()


def by_definition(loss, beliefs, feature, label, draws):
    counts, expected = beliefs.counts[feature][label], 0
    for vector in itertools.product(range(draws + 1), repeat=len(counts)):
        if sum(vector) == draws:
            after = beliefs
            for outcome, times in enumerate(vector):
                after = after.seeing(feature, label, outcome, times)
            expected += dirichlet_multinomial.pmf(vector, counts, draws) * loss(after)
    return expected


@pytest.mark.parametrize(
    ("case_budget", "seed"), [(None, 0), (None, 1), (0, 0), (1, 1), (2, 0), (3, 1)]
)
def test_look_ahead_scores_follow_their_definition(case_budget, seed):
    beliefs, random = random_beliefs(seed), np.random.default_rng(seed)
    loss, plain = GiniLoss(random), gini
    if case_budget is not None:
        prices, penalties = [1, 2, 1], random.integers(10, 40, (3, 3)) * (1 - np.eye(3))
        loss = TreeLoss(
            tree_problem(beliefs.model, case_budget, prices, penalties, bool(seed)), random
        )

        def plain(after):
            options = {"prices": prices, "penalties": penalties, "count_prices": bool(seed)}
            tree = optimal_tree(after.model, case_budget, **options)
            return tree.expected_penalty + seed * tree.expected_price

    draws = random.integers(4, size=(3, 3))
    gains = loss.gains(beliefs, draws)
    for action, count in np.ndenumerate(draws):
        expected = by_definition(plain, beliefs, *action, count) if count else np.inf
        assert gains[action] == close(plain(beliefs) - expected)
    after = beliefs.seeing(1, 0, 2)
    assert loss.change(beliefs, after, 1) == close(plain(after) - plain(beliefs))


def test_sampled_gini_ranks_purchases_as_the_exact_one_does(monkeypatch):
    beliefs, draws = random_beliefs(0, (2, 3, 2, 4, 2), 2), np.full((5, 2), 10)
    exact = GiniLoss(np.random.default_rng(0)).gains(beliefs, draws)
    monkeypatch.setattr(losses, "MAX_EXACT_VECTORS", 0)
    sampled = GiniLoss(np.random.default_rng(0)).gains(beliefs, draws)
    assert not np.allclose(exact, sampled, atol=1e-9, rtol=0)
    assert np.corrcoef(exact.ravel(), sampled.ravel())[0, 1] > 0.99


def expected_error(strategy, prior, sizes, prices, budget, case_budget):
    """Follow every history. Without a strategy, try every purchase at every step."""
    start = Beliefs(np.array(prior), tuple(np.ones((len(prior), size)) for size in sizes))
    random = np.random.default_rng(0)
    loss = TreeLoss(tree_problem(start.model, case_budget, prices, None, False), random)
    queues = [[np.full(budget, to_units(price))] * len(prior) for price in prices]

    def follow(beliefs, left, bought):
        assert left >= 0
        now = Situation(beliefs, queues, left, bought, loss, 10, random)
        if not now.possible.any():
            return optimal_tree(beliefs.model, case_budget, prices=prices).expected_penalty
        errors = []
        for feature, label in [strategy(now)] if strategy else np.argwhere(now.possible):
            price, chances = to_units(prices[feature]), beliefs.model.likelihoods[feature][label]
            ends = [
                follow(
                    beliefs.seeing(feature, label, outcome),
                    left - price,
                    [*bought, Purchase(feature, label, outcome, price)],
                )
                for outcome in range(len(chances))
            ]
            errors.append(chances @ ends)
        return min(errors)

    return follow(start, to_units(budget), [])


def test_reference_errors_under_both_budgets():
    for row in REFERENCE["both_budgets"]:
        prior, budgets = [1 - row["share"], row["share"]], (row["budget"], row["case_budget"])
        best = optimal_purchases(prior, [2, 2], *budgets)
        assert best.expected_error == close(row["optimal"])
        assert list(map(list, best.first_purchases)) == row["first"]
        robin = expected_error(HEURISTICS["round_robin"], prior, [2, 2], [1, 1], *budgets)
        assert robin == close(row["round_robin"])


@pytest.mark.parametrize("seed", range(4))
def test_the_double_program_equals_brute_force_and_no_heuristic_beats_it(seed):
    random = np.random.default_rng(seed)
    prior, case_budget = random.dirichlet([20, 20]), int(random.integers(2, 4))
    sizes, prices = random.permutation([2, 3]).tolist(), random.permutation([1, 2]).tolist()
    problem = prior, sizes, prices, 3, case_budget
    best = optimal_purchases(prior, sizes, 3, case_budget, prices=prices).expected_error
    assert best == close(expected_error(None, *problem))
    assert best == close(expected_error(STRATEGIES["optimal"], *problem))
    assert min(expected_error(each, *problem) for each in HEURISTICS.values()) >= best - 1e-9


def test_a_large_double_program_is_refused():
    with pytest.raises(TooLargeError, match=r"states.*biased_robin"):
        optimal_purchases([0.5, 0.5], [2] * 10, 100, 3)


@pytest.mark.parametrize("case_budget", [None, 4])
@pytest.mark.parametrize("strategy", HEURISTICS)
def test_a_learner_pays_for_all_it_sees_and_keeps_to_its_budget(strategy, case_budget):
    random = np.random.default_rng(1)
    labels, cells = np.arange(12) % 3, random.integers(-1, 2, (12, 3))
    cell_prices = random.integers(1, 30, (12, 3)) / 10
    features = [Feature("a", (), 1, "g", 0.7), Feature("b", (), 1), Feature("c", (), 1, "g", 0.7)]
    asked = []

    def buy(case, feature):
        asked.append((case, feature))
        return None if cells[case, feature] < 0 else cells[case, feature]

    options = {"prices": features, "cell_prices": cell_prices, "case_budget": case_budget}
    *_, last = learn_naive_bayes(labels, [2] * 3, buy, 15, strategy=strategy, **options)
    tried = np.zeros(cells.shape, dtype=bool)
    tried[tuple(np.transpose(asked))] = True
    bought = tried & (cells >= 0)
    fee_paid = bought[:, [0, 2]].any(axis=1)
    assert tried.sum() == len(asked)
    assert last.spent == close(cell_prices[bought].sum() + 0.7 * fee_paid.sum())
    next_prices = cell_prices + np.outer(~fee_paid, [0.7, 0, 0.7])
    assert 0 <= 15 - last.spent < next_prices[~tried].min() - 1e-9
    seen = Beliefs.tally(np.where(bought, cells, -1), labels, [2] * 3, 3)
    assert last.model.table == close(seen.model.table)


def bought_features(strategy, buy, budget, **options):
    steps = learn_naive_bayes([0, 1] * 30, [2] * 3, buy, budget, strategy=strategy, **options)
    return [step.feature for step in steps]


def test_uniform_expenditure_evens_out_money_and_not_purchases():
    features = bought_features("uniform_expenditure", lambda *_: 0, 18, prices=[1, 2, 3])
    assert np.bincount(features).tolist() == [6, 3, 2]


@pytest.mark.parametrize("strategy", ["biased_robin", "randomised_look_ahead"])
def test_adaptive_strategies_favour_the_feature_that_tells(strategy):
    features = bought_features(strategy, lambda case, feature: case % 2 * (feature == 1), 30)
    assert np.bincount(features).argmax() == 1


def test_the_cheapest_case_of_a_class_is_bought_first():
    prices = np.array([[5], [4], [1], [2], [3], [6]])
    steps = learn_naive_bayes(
        [0, 1] * 3, [2], lambda *_: 0, 10, cell_prices=prices, strategy="round_robin"
    )
    assert [step.case for step in steps] == [2, 3, 4, 1]
