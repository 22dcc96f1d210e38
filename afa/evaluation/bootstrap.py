"""The uncertainty of a mean over cases, which every reported figure is."""

from dataclasses import dataclass

import numpy as np

from afa.core.selection import group_totals

LEVEL = 0.95
MAX_RESAMPLE = 5000
PICKS_PER_CHUNK = 2**21


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    def __neg__(self) -> "Estimate":
        return Estimate(-self.mean, -self.high, -self.low)


def estimate(values: np.ndarray, draws: int = 1000, groups: np.ndarray | None = None) -> Estimate:
    """The mean of `values` [cases] with its 95% percentile interval. Groups are drawn whole.

    For a paired interval, pass two methods' difference on the same cases. Resamples hold at most
    `MAX_RESAMPLE` cases or groups, and their spread is scaled to the full count.
    """
    random, mean = np.random.default_rng(0), float(values.mean())
    totals, sizes = group_totals(values, groups), group_totals(np.ones(len(values)), groups)
    count = len(totals)
    size = min(count, MAX_RESAMPLE)
    chunks = np.array_split(np.arange(draws), 1 + draws * size // PICKS_PER_CHUNK)
    picks = (random.integers(count, size=(len(chunk), size)) for chunk in chunks)
    means = [totals[rows].sum(axis=1) / sizes[rows].sum(axis=1) for rows in picks]
    tails = np.quantile(np.concatenate(means), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    low, high = mean + (tails - mean) * np.sqrt(size / count)
    return Estimate(mean, float(low), float(high))
