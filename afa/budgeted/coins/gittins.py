"""Gittins indices of Beta coins."""

import numpy as np

DEPTH = 200
PRECISION = 1e-13
COINS_PER_CHUNK = 128


def gittins_index(alpha: np.ndarray, beta: np.ndarray, discount: np.ndarray) -> np.ndarray:
    """The least sure reward that is as good as flipping on, looking 200 flips ahead.

    The advantage of flipping is convex and piecewise linear in that reward, so Newton's method
    reaches the root from below in a few steps. Shallow searches give it a cheap start.
    """
    index = alpha / (alpha + beta)
    for depth in (12, 50, DEPTH):
        for start in range(0, len(index), COINS_PER_CHUNK):
            moving = np.arange(start, min(start + COINS_PER_CHUNK, len(index)))
            if depth == DEPTH:  # flips beyond the 50th cannot move these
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
