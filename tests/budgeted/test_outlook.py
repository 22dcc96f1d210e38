from dataclasses import astuple

import numpy as np
import pytest

from afa.budgeted import NaiveBayes
from afa.budgeted.learning.losses import GiniLoss, draw_outcomes
from afa.budgeted.learning.outlook import Truths, draw_truths, expected_fall, losses, sample_leaves
from afa.budgeted.learning.strategies import Market, Situation, look_ahead, plan_batch
from afa.budgeted.search import price_list
from afa.budgeted.study.progress import from_draws
from afa.budgeted.trees.distributions import MISSING, Beliefs
from afa.budgeted.trees.planning import OptimalPlanner, grow_tree, tree_problem
from afa.budgeted.trees.training import from_cases
from afa.core.prices import to_units


def random_model(random, sizes=(2, 3, 4, 2), classes=2):
    tables = [random.dirichlet(np.full(size, 2), classes) for size in sizes]
    return NaiveBayes(np.full(classes, 1 / classes), tables)


def as_truth(model, correlation=0.0):
    tables = [table[None] for table in model.likelihoods]
    return Truths(model, model.prior[None], tables, np.array([correlation]))


def planned(model, budget=3):
    return OptimalPlanner(tree_problem(model, budget, None, None, False))


def stated_error(outcomes, labels, sizes, random):
    beliefs = Beliefs.tally(outcomes, labels, sizes, 2)
    planner, truths = planned(beliefs.model), draw_truths(beliefs, outcomes, labels, 300, random)
    leaves = sample_leaves(planner, 1e-9, random)
    return planner.problem, leaves, from_draws(losses(planner.problem, leaves, truths)[0])


@pytest.mark.parametrize("seed", range(3))
def test_leaves_give_the_trees_own_cost_and_sampled_ones_do_on_average(seed):
    random = np.random.default_rng(seed)
    model, penalties = random_model(random, classes=3), 50 * random.random((3, 3)) + 50
    penalties *= 1 - np.eye(3)
    planner = OptimalPlanner(tree_problem(model, 3, [1, 0.5, 1, 1], penalties, True))
    tree = grow_tree(planner)
    exact = tree.expected_penalty + tree.expected_price

    def cost(share):
        return losses(planner.problem, sample_leaves(planner, share, random), as_truth(model))[1, 0]

    assert cost(1e-9) == pytest.approx(exact)
    sampled = [cost(0.3) for _ in range(100)]
    assert np.ptp(sampled) > 0 and np.mean(sampled) == pytest.approx(exact, rel=0.05)


def test_correlation_keeps_each_features_chances_and_makes_them_err_together():
    model = NaiveBayes([0.5, 0.5], [[[0.8, 0.2], [0.2, 0.8]]] * 3)
    together = as_truth(model, 0.7)
    for item in range(6):
        assert together.mass((item,))[0] == pytest.approx(model.mass((item,)), abs=1e-3)
    planner = planned(model)
    leaves = sample_leaves(planner, 1e-9, np.random.default_rng(0))
    assert 0.17 < losses(planner.problem, leaves, together)[0, 0] < 0.2  # 0.104 if independent


def test_the_interval_covers_the_true_error():
    random, labels, covered = np.random.default_rng(0), np.repeat([0, 1], 100), []
    for _ in range(40):
        truth = random_model(random)
        outcomes = draw_outcomes(truth, labels, random)
        outcomes[random.random(outcomes.shape) > 0.15] = MISSING
        problem, leaves, stated = stated_error(outcomes, labels, truth.sizes, random)
        covered.append(stated.low <= losses(problem, leaves, as_truth(truth))[0, 0] <= stated.high)
    assert np.mean(covered) >= 0.8


def test_noise_and_copies_do_not_pass_for_evidence():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], 200)
    noise = random.integers(2, size=(400, 12))
    noise[random.random(noise.shape) > 0.05] = MISSING
    copies = np.tile((labels ^ (random.random(400) < 0.25))[:, None], 3)
    for outcomes, least in ((noise, 0.38), (copies, 0.22)):
        problem, _, stated = stated_error(outcomes, labels, [2] * outcomes.shape[1], random)
        assert stated.value > least > grow_tree(OptimalPlanner(problem)).expected_penalty + 0.03


def test_the_forecast_grows_with_the_orders_and_vanishes_once_much_is_known():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], 300)
    truth = NaiveBayes([0.5, 0.5], [[[0.9, 0.1], [0.1, 0.9]]] * 2)
    known = draw_outcomes(truth, labels, random)

    def fall(outcomes, times):
        beliefs = Beliefs.tally(outcomes, labels, truth.sizes, 2)
        truths, orders = draw_truths(beliefs, outcomes, labels, 60, random), [(0, 0), (0, 1)]
        return expected_fall(
            planned(beliefs.model).problem, beliefs, truths, orders * times, random
        )

    nothing = np.full_like(known, MISSING)
    assert fall(nothing, 20)[0] > fall(nothing, 1)[0] > 0.02 and fall(known, 20)[0] < 0.005


def test_a_batch_spreads_over_equal_features_and_favours_the_cheap():
    def bought(prices):
        labels, random = np.repeat([0, 1], 50), np.random.default_rng(0)
        beliefs = Beliefs(np.full(2, 0.5), (np.ones((2, 2)),) * 4)
        market = Market(labels, 2, price_list(prices, 4), 0)
        now = Situation(beliefs, market.queues(), to_units(1000), (), GiniLoss(random), 10, random)
        plan = plan_batch(look_ahead, now, market)
        return np.bincount([next(plan).feature for _ in range(16)], minlength=4).tolist()

    assert bought([1, 1, 1, 1]) == [4] * 4
    assert bought([50, 1, 50, 50])[1] >= 10


def test_copied_cases_do_not_narrow_an_interval_and_no_errors_do_not_close_it():
    errors = (np.arange(50) < 10).astype(float)
    alone = astuple(from_cases(errors, None, 1))
    assert alone == pytest.approx((0.2, 0.12, 0.304), abs=0.005)
    copied = from_cases(errors.repeat(4), np.arange(50).repeat(4), 1)
    assert astuple(copied) == pytest.approx(alone)
    assert from_cases(np.zeros(50), None, 1).high == pytest.approx(0.037, abs=0.002)
