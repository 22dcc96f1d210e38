"""One result from several draws of the filled-in results, by Rubin's rules."""

import re
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel
from scipy.special import stdtrit

from afa.metrics.intervals import TAIL, Interval, Z

Result = TypeVar("Result")
# In the keys of figures that may pass 0 or 1.
_UNBOUNDED = re.compile("_vs_|saving|benefit|bias|r2|prediction|observed_to_expected|slope")


def pooled(results: Sequence[Result], signed: bool = False) -> Result:
    """Numbers are averaged, and intervals widened by how much the draws differ.

    Dictionaries, lists, dataclasses and models are pooled part by part. Of what cannot be averaged,
    such as text or lists of different lengths, the first draw's stands. So lists must mean the same
    in every draw. `signed` results may pass 0 and 1, as differences and ratios do.
    """
    return _pooled(list(results), signed)


def _pooled(results: list[Any], signed: bool) -> Any:
    first = results[0]
    if all(one is first for one in results):
        return first
    if any(one is None for one in results):
        return None
    if isinstance(first, Interval):
        return _interval(results, signed)
    if isinstance(first, dict):
        return {
            key: _pooled([one.get(key) for one in results], signed or bool(_UNBOUNDED.search(key)))
            for key in first
        }
    if isinstance(first, BaseModel):
        return first.model_copy(update=_pooled([dict(one) for one in results], signed))
    if is_dataclass(first) and not isinstance(first, type):
        parts = [{f.name: getattr(one, f.name) for f in fields(first)} for one in results]
        return replace(first, **_pooled(parts, signed))
    if isinstance(first, list) and all(len(one) == len(first) for one in results):
        return [_pooled(list(parts), signed) for parts in zip(*results, strict=True)]
    if isinstance(first, np.ndarray):
        means = np.mean(results, axis=0)
        return _counts(means) if first.dtype.kind == "i" else means
    if type(first) is int:
        return round(float(np.mean(results)))
    if isinstance(first, float | np.floating):
        return float(first + np.mean(np.subtract(results, first)))
    return first


def between_draws(values: np.ndarray) -> np.ndarray:
    """[draws, …] → […]: what the draws add to the variance of their mean.

    Few draws tell it poorly, so it is widened as Student's t is.
    """
    count = len(values)
    if count == 1:
        return np.zeros(values.shape[1:])
    return (1 + 1 / count) * values.var(axis=0, ddof=1) * (stdtrit(count - 1, TAIL) / Z) ** 2


def _interval(intervals: list[Interval], signed: bool) -> Interval:
    values, lows, highs = np.array([(one.value, one.low, one.high) for one in intervals]).T
    value, added = values.mean(), Z**2 * between_draws(values)
    low = value - np.sqrt(np.mean((values - lows) ** 2) + added)
    high = value + np.sqrt(np.mean((highs - values) ** 2) + added)
    if not signed:  # a share or an amount that no draw takes past 0 or 1 stays within them
        low = max(low, 0) if lows.min() >= 0 else low
        high = min(high, 1) if highs.max() <= 1 else high
    return Interval(float(value), float(low), float(high))


def _counts(means: np.ndarray) -> np.ndarray:
    """Whole numbers, with the same sums along the last axis."""
    return np.diff(np.rint(means.cumsum(axis=-1)), prepend=0).astype(np.int64)
