import numpy as np
import pytest

from afa.budgeted import Coins, TooLargeError, coin_regret, optimal_flips
from afa.budgeted.coins import game as coins_module
from afa.budgeted.coins.regret import RULES, gittins_index, simulate
from afa.core.errors import InputError
from tests.budgeted.reference import REFERENCE, close


def test_reference_regrets():
    for row in REFERENCE["coins"]:
        coins = Coins(row["priors"], row["budget"], row["costs"])
        best = optimal_flips(coins)
        assert coins.expected_best == close(row["best"])
        assert list(best.first_coins) == row["first"]
        for policy, regret in row["regrets"].items():
            found = best.regret if policy == "optimal" else coin_regret(coins, policy).mean
            assert found == close(regret), (policy, row)


def brute_force(priors, costs, left):
    """Every history, with stopping allowed and nothing remembered."""
    best = max(a / (a + b) for a, b in priors)
    for i, ((a, b), cost) in enumerate(zip(priors, costs, strict=True)):
        if cost <= left:
            heads, tails = (
                brute_force([*priors[:i], after, *priors[i + 1 :]], costs, left - cost)
                for after in ((a + 1, b), (a, b + 1))
            )
            best = max(best, (a * heads + b * tails) / (a + b))
    return best


@pytest.mark.parametrize("seed", range(12))
def test_the_optimum_equals_brute_force_and_no_rule_beats_it(seed):
    random = np.random.default_rng(seed)
    priors = random.choice([0.5, 1, 1, 2, 3.3], (3, 2)).tolist()
    costs, budget = random.integers(1, 4, 3).tolist(), int(random.integers(3, 7))
    coins = Coins(priors, budget, costs)
    best = optimal_flips(coins)
    assert best.value == close(brute_force(priors, costs, budget))
    for rule in RULES:
        regret = coin_regret(coins, rule)
        assert regret.exact and regret.mean >= best.regret - 1e-9


@pytest.mark.parametrize("rule", RULES)
def test_simulation_agrees_with_the_exact_regret_and_keeps_to_the_budget(rule, monkeypatch):
    coins = Coins([(1, 1), (2, 1), (2, 2)], 0.7, [0.1, 0.3, 0.2])
    exact, left, score = coin_regret(coins, rule).mean, [], RULES[rule]

    def watched(games):
        flips = games.alpha + games.beta - coins.alpha - coins.beta
        left.extend(coins.budget_units - flips @ coins.cost_units)
        return score(games)

    monkeypatch.setitem(RULES, rule, watched)
    regrets = simulate(coins, rule, 6000, seed=0)
    assert regrets.mean() == pytest.approx(exact, abs=4 * regrets.std() / 6000**0.5)
    assert min(left) >= 0


def test_trials_are_paired():
    coins = Coins([(1, 1)] * 4, 30)
    first, second = (simulate(coins, rule, 400, 0) for rule in ("round_robin", "random"))
    assert np.corrcoef(first, second)[0, 1] > 0.3
    assert not coin_regret(coins, "round_robin", trials=10).exact


def test_gittins_index():
    ones = np.ones(3)
    found = gittins_index(ones, ones, np.array([0.9, 0.5, 0.0]))
    assert found == pytest.approx([0.7029, 0.5590, 0.5], abs=5e-5)


def test_expected_best_with_sharp_priors():
    assert Coins([(3e6, 7e6), (1, 1)], 0).expected_best == pytest.approx(0.545, abs=1e-6)


def test_the_size_estimate_counts_the_states():
    coins = Coins([(1, 1)] * 4, 7)
    assert coins.search_size == len(coins_module._search(coins, max)[1])


def test_a_large_search_is_refused_with_its_size_and_an_alternative():
    with pytest.raises(TooLargeError, match=r"about .*e\+\d+ states.*look_ahead"):
        optimal_flips(Coins([(1, 1)] * 10, 40))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([(0, 1)], 3), "prior"),
        (([(1, 1)], 3, [0]), "cost must be above 0"),
        (([(1, 1)], 3, [1, 1]), "1 coins but 2 costs"),
        (([(1, 1)], 10**6), "limit is 500"),
        (([], 3), "coins"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        Coins(*arguments)
