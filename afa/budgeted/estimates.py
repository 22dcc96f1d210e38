"""A figure with its 90% interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

LEVEL = 0.9
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def describe(self, digits: int = 3) -> str:
        value, low, high = (f"{figure:,.{digits}f}" for figure in self)
        return f"{value} ({LEVEL:.0%} interval {low} to {high})"


def from_draws(draws: np.ndarray) -> Interval:
    return Interval(float(draws.mean()), *np.quantile(draws, TAILS).tolist())


def from_cases(
    losses: np.ndarray, groups: np.ndarray | None, largest: float, optimism: float = 0.0
) -> Interval:
    """The mean of `losses` [cases], each from 0 to `largest`, plus `optimism`.

    The interval is Jeffreys', for the number of independent cases that would vary as much.
    """
    if largest <= 0:
        return Interval(0.0, 0.0, 0.0)
    shares = losses / largest
    units = np.arange(len(losses)) if groups is None else np.unique(groups, return_inverse=True)[1]
    variance = (np.bincount(units, shares - shares.mean()) ** 2).sum() / len(shares) ** 2
    cases = units.max() + 1
    if variance > 1e-15:
        # Cases that all cost little cannot rule out a rare large loss, so they count once at most.
        cases = min(len(shares), shares.mean() * (1 - shares.mean()) / variance)
    mean = float(np.clip(shares.mean() + optimism / largest, 0, 1))
    low, high = betaincinv(cases * mean + 0.5, cases * (1 - mean) + 0.5, TAILS).tolist()
    return Interval(mean * largest, min(low, mean) * largest, max(high, mean) * largest)
