"""The expected regret of a coin policy: exactly where that is quick, else by simulation."""

from dataclasses import dataclass

import numpy as np

from afa.budgeted.coins.game import MAX_COIN_STATES, Coins, optimal_flips, random_value
from afa.budgeted.coins.rules import RULES, Games, distinct_rows
from afa.budgeted.search import count_within_budget, first_best
from afa.core.errors import InputError

POLICIES = ("optimal", *RULES)
MAX_EXACT_GAMES = 2**12
MAX_RANDOM_STATES = 30_000
MAX_TRIALS = 1_000_000
DRAWS_PER_BATCH = 2**23


@dataclass(frozen=True)
class Regret:
    mean: float
    standard_error: float
    exact: bool


def coin_regret(
    coins: Coins,
    policy: str,
    *,
    trials: int = 2000,
    seed: int = 0,
    max_states: int = MAX_COIN_STATES,
) -> Regret:
    """How far the named coin falls short of the best. One seed gives all policies the same luck."""
    if policy not in POLICIES:
        raise InputError(f"there is no coin policy {policy!r}; choose from {', '.join(POLICIES)}")
    if not 2 <= trials <= MAX_TRIALS:
        raise InputError(f"trials must be between 2 and {MAX_TRIALS:,}, not {trials:,}")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    if policy == "optimal":
        return Regret(optimal_flips(coins, max_states=max_states).regret, 0.0, True)
    if policy == "random" and coins.search_size <= MAX_RANDOM_STATES:
        return Regret(coins.expected_best - random_value(coins), 0.0, True)
    if policy != "random" and _most_games(coins) <= MAX_EXACT_GAMES:
        return Regret(coins.expected_best - exact_value(coins, policy), 0.0, True)
    regrets = simulate(coins, policy, trials, seed)
    return Regret(float(regrets.mean()), float(regrets.std(ddof=1) / np.sqrt(trials)), False)


def exact_value(coins: Coins, policy: str) -> float:
    """Follow a deterministic rule through every outcome, merging the games that meet."""
    count, random = len(coins), np.random.default_rng(0)
    games, chances, value = _new_games(coins, 1, random), np.ones(1), 0.0
    while True:
        playing = games.flips.any(axis=1)
        value += chances[~playing] @ games.means[~playing].max(axis=1)
        if not playing.any():
            return float(value)
        rows = np.flatnonzero(playing)
        picked, heads = np.tile(_pick(games, policy)[rows], 2), np.repeat([True, False], len(rows))
        rows = np.tile(rows, 2)
        means = games.means[rows, picked]
        chances = chances[rows] * np.where(heads, means, 1 - means)
        after = _after_flips(games, rows, picked, heads)
        merged, which = distinct_rows(*after.alpha.T, *after.beta.T, after.left, picked, heads)
        left, last, won = merged[:, 2 * count :].T.astype(np.int64)
        alpha, beta = merged[:, :count], merged[:, count : 2 * count]
        games = Games(alpha, beta, coins.cost_units, left, last, won == 1, random)
        chances = np.bincount(which, chances).astype(np.float64)


def simulate(coins: Coins, policy: str, trials: int, seed: int) -> np.ndarray:
    """The regret of each trial. The k-th flip of a coin lands alike under every policy."""
    nature, random = np.random.default_rng(seed).spawn(2)
    size = max(1, DRAWS_PER_BATCH // (len(coins) * max(1, coins.most_flips)))
    regrets = []
    for start in range(0, trials, size):
        count = min(size, trials - start)
        truth = nature.beta(coins.alpha, coins.beta, (count, len(coins)))
        lands = nature.random((coins.most_flips, *truth.shape)) < truth  # [flip, trials, coins]
        flipped = np.zeros(truth.shape, dtype=np.int64)
        games, live = _new_games(coins, count, random), np.arange(count)
        named = np.empty(count, dtype=np.int64)
        while True:
            named[live] = first_best(games.means)
            rows = np.flatnonzero(games.flips.any(axis=1))
            if not len(rows):
                break
            live, picked = live[rows], _pick(games, policy)[rows]
            games = _after_flips(games, rows, picked, lands[flipped[live, picked], live, picked])
            flipped[live, picked] += 1
        regrets.append(truth.max(axis=1) - truth[np.arange(count), named])
    return np.concatenate(regrets)


def _most_games(coins: Coins) -> float:
    results = np.arange(1.0, coins.most_flips + 2)
    tables = count_within_budget(((cost, results) for cost in coins.cost_units), coins.budget_units)
    return min(2.0**coins.most_flips, tables)


def _new_games(coins: Coins, count: int, random: np.random.Generator) -> Games:
    alpha, beta = np.tile(coins.alpha, (count, 1)), np.tile(coins.beta, (count, 1))
    left, last = np.full(count, coins.budget_units), np.full(count, -1)
    return Games(alpha, beta, coins.cost_units, left, last, np.zeros(count, dtype=bool), random)


def _pick(games: Games, policy: str) -> np.ndarray:
    return first_best(np.where(games.flips > 0, RULES[policy](games), -np.inf))


def _after_flips(games: Games, rows: np.ndarray, picked: np.ndarray, heads: np.ndarray) -> Games:
    alpha, beta, each = games.alpha[rows], games.beta[rows], np.arange(len(rows))
    alpha[each, picked] += heads
    beta[each, picked] += ~heads
    left = games.left[rows] - games.costs[picked]
    return Games(alpha, beta, games.costs, left, picked, heads, games.random)
