"""Heuristic coin policies, and their expected regret: exact where that is quick, else simulated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from afa.budgeted.coins.game import MAX_COIN_STATES, Coins, optimal_flips, random_value
from afa.budgeted.search import beta_binomial, count_within_budget, first_best
from afa.core.errors import InputError

DEVIATIONS = 1.96
GITTINS_DEPTHS = (12, 50, 200)
PRECISION = 1e-13
COINS_PER_CHUNK = 128

MAX_EXACT_GAMES = 2**12
MAX_RANDOM_STATES = 30_000
MAX_TRIALS = 1_000_000
DRAWS_PER_BATCH = 2**23


@dataclass(frozen=True)
class Games:
    alpha: np.ndarray  # [games, coins]
    beta: np.ndarray  # [games, coins]
    costs: np.ndarray  # [coins], in units
    left: np.ndarray  # [games], in units
    last: np.ndarray  # [games]: the coin flipped last; -1 at first
    won: np.ndarray  # [games]: whether it landed heads
    random: np.random.Generator

    @property
    def means(self) -> np.ndarray:
        return self.alpha / (self.alpha + self.beta)

    @property
    def flips(self) -> np.ndarray:  # [games, coins]: how often each could still be flipped
        return self.left[:, None] // self.costs

    @property
    def rivals(self) -> np.ndarray:  # [games, coins]: the highest mean among the others
        means = self.means
        ranked = np.sort(np.pad(means, ((0, 0), (1, 0))), axis=1)
        return np.where(means == ranked[:, -1:], ranked[:, -2:-1], ranked[:, -1:])


def _from(games: Games, start: np.ndarray) -> np.ndarray:
    return -((np.arange(len(games.costs)) - start[:, None]) % len(games.costs)).astype(float)


def round_robin(games: Games) -> np.ndarray:
    return _from(games, games.last + 1)


def biased_robin(games: Games) -> np.ndarray:
    return _from(games, games.last + ~games.won)


def at_random(games: Games) -> np.ndarray:
    return games.random.random(games.alpha.shape)


def interval_estimation(games: Games) -> np.ndarray:
    means = games.means
    return means + DEVIATIONS * np.sqrt(means * (1 - means) / (games.alpha + games.beta + 1))


def greedy(games: Games) -> np.ndarray:
    means, rivals, after = games.means, games.rivals, games.alpha + games.beta + 1
    heads, tails = (games.alpha + 1) / after, games.alpha / after
    return means * np.maximum(heads, rivals) + (1 - means) * np.maximum(tails, rivals)


def look_ahead(games: Games) -> np.ndarray:
    return _for_distinct_coins(games, _highest_mean_after)


def kg_star(games: Games) -> np.ndarray:
    return _for_distinct_coins(games, _best_gain_per_flip) * (games.costs.min() / games.costs)


def gittins(games: Games) -> np.ndarray:
    distinct, which = distinct_rows(games.alpha, games.beta, 1 - 1 / np.maximum(games.flips, 1))
    return gittins_index(*distinct.T)[which].reshape(games.alpha.shape)


# Each gives scores [games, coins]; the first of the best affordable coins is flipped.
RULES: dict[str, Callable[[Games], np.ndarray]] = {
    "round_robin": round_robin,
    "random": at_random,
    "greedy": greedy,
    "biased_robin": biased_robin,
    "look_ahead": look_ahead,
    "interval_estimation": interval_estimation,
    "gittins": gittins,
    "kg_star": kg_star,
}
POLICIES = ("optimal", *RULES)


def distinct_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of these flattened columns, and which of them each row is."""
    rows = np.column_stack([column.ravel() for column in columns])
    return np.unique(rows, axis=0, return_inverse=True)


def _for_distinct_coins(
    games: Games, score: Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]
) -> np.ndarray:
    distinct, which = distinct_rows(games.alpha, games.beta, games.rivals, games.flips)
    scores = np.empty(len(distinct))
    for flips in np.unique(distinct[:, 3]):
        rows = distinct[:, 3] == flips
        alpha, beta, rival, _ = distinct[rows].T.copy()
        scores[rows] = score(alpha, beta, rival, int(flips))
    return scores[which].reshape(games.alpha.shape)


def _highest_mean_after(
    alpha: np.ndarray, beta: np.ndarray, rival: np.ndarray, flips: int
) -> np.ndarray:
    heads = np.arange(flips + 1)[:, None]
    means = (alpha + heads) / (alpha + beta + flips)
    return (beta_binomial(alpha, beta, flips) * np.maximum(means, rival)).sum(axis=0)


def _best_gain_per_flip(
    alpha: np.ndarray, beta: np.ndarray, rival: np.ndarray, flips: int
) -> np.ndarray:
    now, best = np.maximum(alpha / (alpha + beta), rival), np.zeros(len(alpha))
    for count in range(1, flips + 1):
        best = np.maximum(best, (_highest_mean_after(alpha, beta, rival, count) - now) / count)
    return best


def gittins_index(alpha: np.ndarray, beta: np.ndarray, discount: np.ndarray) -> np.ndarray:
    """The least sure reward that is as good as flipping on, looking 200 flips ahead.

    The advantage of flipping is convex and piecewise linear in that reward, so Newton's method
    reaches the root from below in a few steps. Shallow searches give it a cheap start.
    """
    index = alpha / (alpha + beta)
    for chunk in np.array_split(np.arange(len(index)), len(index) // COINS_PER_CHUNK + 1):
        for depth in GITTINS_DEPTHS:
            todo = chunk
            while len(todo):
                step = _newton_step(alpha[todo], beta[todo], discount[todo], index[todo], depth)
                index[todo] += step
                todo = todo[step > PRECISION]
    return index


def _newton_step(
    alpha: np.ndarray, beta: np.ndarray, discount: np.ndarray, reward: np.ndarray, depth: int
) -> np.ndarray:
    heads = alpha + np.arange(depth + 1)[:, None]  # [heads so far, coins]
    surplus = heads / (alpha + beta + depth) - reward
    # The advantage of flipping over retiring, and how fast it falls with the reward.
    both = np.stack([surplus, np.ones_like(surplus)])
    for flips in range(depth - 1, -1, -1):
        both *= both[0] > 0
        mean = heads[: flips + 1] / (alpha + beta + flips)
        both = discount * (both[:, :-1] + mean * np.diff(both, axis=1))
        both[0] += (1 - discount) * (mean - reward)
        both[1] += 1 - discount
    return both[0, 0] / both[1, 0]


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
