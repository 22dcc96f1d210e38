"""Heuristics that pick the next coin, for many games at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from afa.budgeted.search import beta_binomial

INTERVAL_WIDTH = 1.96
INDICES_KEPT = 100_000
_INDICES: dict[tuple[float, ...], float] = {}  # games at other budgets meet the same coins

GITTINS_DEPTH = 200
PRECISION = 1e-13
COINS_PER_CHUNK = 128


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
    return means + INTERVAL_WIDTH * np.sqrt(means * (1 - means) / (games.alpha + games.beta + 1))


def greedy(games: Games) -> np.ndarray:
    means, rivals, after = games.means, games.rivals, games.alpha + games.beta + 1
    heads, tails = (games.alpha + 1) / after, games.alpha / after
    return means * np.maximum(heads, rivals) + (1 - means) * np.maximum(tails, rivals)


def look_ahead(games: Games) -> np.ndarray:
    return _for_distinct_coins(games, _highest_mean_after)


def kg_star(games: Games) -> np.ndarray:
    def score(alpha: np.ndarray, beta: np.ndarray, rival: np.ndarray, flips: int) -> np.ndarray:
        now, best = np.maximum(alpha / (alpha + beta), rival), np.zeros(len(alpha))
        chances = np.ones((1, len(alpha)))  # [heads, coins], grown one flip at a time
        heads = alpha + np.arange(flips + 1)[:, None]
        means = heads[:1] / (alpha + beta)
        for count in range(1, flips + 1):
            up = chances * means
            chances = np.pad(chances - up, ((0, 1), (0, 0)))
            chances[1:] += up
            means = heads[: count + 1] / (alpha + beta + count)
            gain = np.einsum("hc,hc->c", chances, np.maximum(means, rival)) - now
            best = np.maximum(best, gain / count)
        return best

    return _for_distinct_coins(games, score) * (games.costs.min() / games.costs)


def gittins(games: Games) -> np.ndarray:
    discounts = 1 - 1 / np.maximum(games.flips, 1)
    distinct, which = distinct_rows(games.alpha, games.beta, discounts)
    coins = [tuple(row) for row in distinct.tolist()]
    if len(_INDICES) > INDICES_KEPT:
        _INDICES.clear()
    if new := [coin for coin in coins if coin not in _INDICES]:
        _INDICES.update(zip(new, gittins_index(*np.array(new).T), strict=True))
    return np.array([_INDICES[coin] for coin in coins])[which].reshape(discounts.shape)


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


def distinct_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of these flattened columns, and which of them each row is."""
    rows = np.column_stack([column.ravel() for column in columns])
    order = np.lexsort(rows.T)  # several times faster than np.unique over an axis
    rows = rows[order]
    new = np.concatenate([[True], (rows[1:] != rows[:-1]).any(axis=1)])
    which = np.empty(len(rows), dtype=np.int64)
    which[order] = new.cumsum() - 1
    return rows[new], which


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


def gittins_index(alpha: np.ndarray, beta: np.ndarray, discount: np.ndarray) -> np.ndarray:
    """The least sure reward that is as good as flipping on, looking 200 flips ahead.

    The advantage of flipping is convex and piecewise linear in that reward, so Newton's method
    reaches the root from below in a few steps. Shallow searches give it a cheap start.
    """
    index = alpha / (alpha + beta)
    for depth in (12, 50, GITTINS_DEPTH):
        for start in range(0, len(index), COINS_PER_CHUNK):
            moving = np.arange(start, min(start + COINS_PER_CHUNK, len(index)))
            if depth == GITTINS_DEPTH:  # flips beyond the 50th cannot move these
                moving = moving[discount[moving] ** 50 > PRECISION]
            while len(moving):
                coins = alpha[moving], beta[moving], discount[moving]
                step = _newton_step(*coins, index[moving], depth)
                index[moving] += step
                moving = moving[step > PRECISION]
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
