"""Tests of whether two sets of cases differ, and the correction for making many of them."""

import numpy as np
from scipy.special import ndtr
from scipy.stats import hypergeom

from afa.evaluation.validation.intervals import Interval, Z

FALSE_FLAG_RATE = 0.05  # the most that chance alone may raise any flag of one kind


def share_is_lower(hits: int, cases: int, other_hits: int, other_cases: int) -> float:
    """The one-sided p-value of Fisher's exact test."""
    return float(hypergeom.cdf(hits, cases + other_cases, hits + other_hits, cases))


def figure_is_lower(figure: Interval, other: Interval) -> float:
    """A one-sided p-value, with standard errors from the sides on which the intervals face."""
    error = np.hypot(figure.high - figure.value, other.value - other.low) / Z
    return float(ndtr((figure.value - other.value) / error)) if error else 1.0


def holm(p_values: list[float]) -> np.ndarray:
    """Which tests hold at `FALSE_FLAG_RATE` over all of them: [tests] bool."""
    order = np.argsort(p_values)
    passed = np.array(p_values)[order] * np.arange(len(order), 0, -1) <= FALSE_FLAG_RATE
    held = np.zeros(len(order), dtype=bool)
    held[order] = np.logical_and.accumulate(passed)
    return held
