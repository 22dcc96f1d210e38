"""Bootstrap intervals. Every reported figure is a mean over cases, so one function serves all."""

from dataclasses import dataclass

import numpy as np

LEVEL = 0.95
MAX_RESAMPLE = 5000
PICKS_PER_CHUNK = 2**21


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float


def estimate(values: np.ndarray, draws: int = 1000, seed: int = 0) -> Estimate:
    """The mean of `values` [cases] with its 95% percentile interval.

    For a paired interval, pass two methods' difference on the same cases. Resamples hold at most
    `MAX_RESAMPLE` cases, and their spread is scaled to the full count.
    """
    random = np.random.default_rng(seed)
    count, mean = len(values), float(values.mean())
    size = min(count, MAX_RESAMPLE)
    chunks = np.array_split(np.arange(draws), 1 + draws * size // PICKS_PER_CHUNK)
    means = [values[random.integers(count, size=(len(c), size))].mean(axis=1) for c in chunks]
    tails = np.quantile(np.concatenate(means), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    low, high = mean + (tails - mean) * np.sqrt(size / count)
    return Estimate(mean, float(low), float(high))
