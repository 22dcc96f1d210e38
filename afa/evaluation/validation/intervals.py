"""95% intervals that stay honest on few cases, where a bootstrap collapses to a point."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, expit, logit, ndtri

TAIL = 0.025
Z = float(ndtri(1 - TAIL))
FEWEST_FOR_DELONG = 30  # of each class


@dataclass(frozen=True)
class Interval:
    """A figure that the cases do not define is None in place of an `Interval`."""

    value: float
    low: float
    high: float


def proportion(hits: int, cases: int) -> Interval | None:
    """The exact interval of Clopper and Pearson."""
    if cases == 0:
        return None
    low = betaincinv(hits, cases - hits + 1, TAIL) if hits else 0
    high = betaincinv(hits + 1, cases - hits, 1 - TAIL) if hits < cases else 1
    return Interval(float(hits / cases), float(low), float(high))


def bounded_mean(
    values: np.ndarray, least: float, most: float, counts: np.ndarray | None = None
) -> Interval:
    """The mean of `values` [cases], which could lie anywhere from `least` to `most`.

    Each end is that of a Bayesian bootstrap with one more case at the bound (Gaffke's interval),
    taken from the beta distribution of the same mean and variance. So a large penalty that no case
    happened to incur still widens it, and for zeros and ones it is the exact interval.
    `counts` [cases] says how often each value occurred.
    """
    counts = np.ones(len(values)) if counts is None else counts
    mean, span = float(np.average(values, weights=counts)), most - least
    if span <= 0:
        return Interval(mean, mean, mean)
    scaled = np.clip((values - least) / span, 0, 1)
    low = most - span * _upper_end(1 - scaled, counts)
    high = least + span * _upper_end(scaled, counts)
    return Interval(mean, min(low, mean), max(high, mean))


def _upper_end(scaled: np.ndarray, counts: np.ndarray) -> float:
    scaled, counts = np.append(scaled, 1), np.append(counts, 1)
    mean = np.average(scaled, weights=counts)
    variance = np.average((scaled - mean) ** 2, weights=counts) / (counts.sum() + 1)
    if variance < 1e-24:
        return float(mean)
    size = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * size, (1 - mean) * size, 1 - TAIL))


def auroc(scores: np.ndarray, positive: np.ndarray) -> Interval | None:
    """DeLong's interval on the logit scale, from `scores` [cases] and `positive` [cases] bool.

    Few cases of a class understate its variance, so it is then widened to cover Newcombe's.
    """
    positives, negatives = np.sort(scores[positive]), np.sort(scores[~positive])
    fewest = min(len(positives), len(negatives))
    if fewest == 0:
        return None
    placements = _placements(positives, negatives), _placements(negatives, positives)
    area = float(placements[0].mean())
    variance = sum(side.var() / max(len(side) - 1, 1) for side in placements)
    ends = []
    if variance > 0:
        reach = Z * np.sqrt(variance) / (area * (1 - area))
        ends += [expit(logit(area) - reach), expit(logit(area) + reach)]
    if variance == 0 or fewest < FEWEST_FOR_DELONG:
        sizes = len(positives), len(negatives)
        ends += [_newcombe_low(area, *sizes), 1 - _newcombe_low(1 - area, *sizes)]
    return Interval(area, float(min(ends)), float(max(ends)))


def _placements(scores: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """The share of `ordered` that each score exceeds; a tie counts half."""
    ranks = ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")
    return ranks / (2 * len(ordered))


def _newcombe_low(area: float, positives: int, negatives: int) -> float:
    """The lowest true area that `area` is within `Z` of its own standard errors of."""
    if area == 0:
        return 0.0

    def excess(true: float) -> float:
        shape = (1 - true) / (2 - true) + true / (1 + true)
        variance = true * (1 - true) * (1 + ((positives + negatives) / 2 - 1) * shape)
        return float(area - true - Z * np.sqrt(variance / (positives * negatives)))

    return float(brentq(excess, 0, min(area, 1 - 1e-12)))
