"""95% intervals that hold on few cases, and tests of whether two sets of cases differ.

`groups` is [cases] of indices, or None. Cases that share a group, as a patient's rows do, count
for as many independent ones as `design_effect` finds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, expit, logit, ndtr, ndtri, stdtrit

from afa.core.significance import group_totals

TAIL = 0.025
Z = float(ndtri(1 - TAIL))
FEWEST_FOR_DELONG = 30  # of each class
FEWEST_FOR_BOOTSTRAP = 5
DRAWS, BINS = 10_000, 16  # of Gaffke's interval; they bound its time and memory
DRAWN_TAIL = 0.021  # less than `TAIL` by the draws' own error, so that it errs on the wide side
UNSEEN_GROUP = 0.25  # the weight of a group at the worst value, in a design effect
FALSE_FLAG_RATE = 0.05  # the most that chance alone may raise any flag of one kind

MAX_RESAMPLE, PICKS_PER_CHUNK = 5000, 2**21  # of the bootstrap

Groups = np.ndarray | None


@dataclass(frozen=True)
class Interval:
    """A figure that the cases do not define is None in place of an `Interval`."""

    value: float
    low: float
    high: float

    def __neg__(self) -> "Interval":
        return Interval(-self.value, -self.high, -self.low)


def among(groups: Groups, rows: np.ndarray) -> Groups:
    return None if groups is None else groups[rows]


def count_groups(groups: Groups, cases: int) -> int:
    return cases if groups is None else int(np.count_nonzero(np.bincount(groups)))


def design_effect(values: np.ndarray, groups: Groups, span: float = 0) -> float:
    """How many cases tell as much about the mean of `values` [cases] as one independent case.

    It is the variance from the groups' totals over that from single cases, widened by Student's t
    (Korn and Graubard). Rare values may come a whole group at a time without the sample showing
    it, so part of a group is added at `span` from the mean.
    """
    if groups is None or (count := count_groups(groups, len(values))) == len(values):
        return 1.0
    sizes, centred = np.bincount(groups)[groups], values - values.mean()
    size, squares = float(sizes.mean()), centred @ centred
    if count == 1 or np.ptp(values) == 0:
        return size
    totals, unseen = np.bincount(groups, centred), UNSEEN_GROUP * size * span**2
    effect = (totals @ totals * count / (count - 1) + size * unseen) / (squares + unseen)
    effect *= (stdtrit(count - 1, TAIL) / stdtrit(len(values) - 1, TAIL)) ** 2
    return float(np.clip(effect, 1, max(size, sizes @ centred**2 / squares)))


def effective_counts(hits: np.ndarray, groups: Groups) -> tuple[float, float]:
    """The numerator and denominator of a share of `hits` [cases] bool, as of independent cases."""
    effect = design_effect(hits.astype(np.float64), groups, span=1)
    return np.count_nonzero(hits) / effect, len(hits) / effect


def share(hits: np.ndarray, groups: Groups = None) -> Interval | None:
    """Of `hits` [cases] bool, with the exact interval of Clopper and Pearson."""
    count, cases = effective_counts(hits, groups)
    if cases == 0:
        return None
    low = betaincinv(count, cases - count + 1, TAIL) if count else 0
    high = betaincinv(count + 1, cases - count, 1 - TAIL) if count < cases else 1
    return Interval(float(hits.mean()), float(low), float(high))


def bounded_mean(values: np.ndarray, least: float, most: float, groups: Groups = None) -> Interval:
    """The mean of `values` [cases], which could lie anywhere from `least` to `most`.

    Each end is that of a Bayesian bootstrap with one more case at the bound (Gaffke's interval),
    so a large penalty that no case happened to incur still widens it. Values that are close
    together share one weight, and the little that they differ by is added as normal noise.
    """
    values = np.asarray(values, dtype=np.float64)
    mean = float(values.mean())
    if most <= least:
        return Interval(mean, mean, mean)
    if np.isin(values, (least, most)).all() and (exact := share(values == most, groups)):
        low, high = (float(least + (most - least) * end) for end in (exact.low, exact.high))
        return Interval(mean, min(low, mean), max(high, mean))
    effect = design_effect(values, groups, span=max(most - mean, mean - least))
    bins = ((values - values.min()) * BINS / (np.ptp(values) or 1)).astype(np.int64)
    counts = np.bincount(bins)
    centres = np.bincount(bins, values) / counts.clip(1)
    scatter = np.linalg.norm(values - centres[bins]) / np.sqrt(effect)

    random, used = np.random.default_rng(0), counts > 0
    extra, noise = random.standard_exponential(DRAWS), random.standard_normal(DRAWS)
    weights = random.standard_gamma(counts[used] / effect, (DRAWS, used.sum()))  # Dirichlet
    means = weights @ centres[used] + extra * np.array([[least], [most]])  # [2, DRAWS]
    means = means / (weights.sum(axis=1) + extra) + noise * scatter / (len(values) / effect + 1)
    low, high = np.quantile(means[0], DRAWN_TAIL), np.quantile(means[1], 1 - DRAWN_TAIL)
    return Interval(mean, min(float(max(low, least)), mean), max(float(min(high, most)), mean))


def unbounded_mean(values: np.ndarray, groups: Groups = None) -> Interval | None:
    """By the bootstrap, widened by Student's t. Of very few cases or groups that would flatter."""
    if (count := count_groups(groups, len(values))) < FEWEST_FOR_BOOTSTRAP:
        return None
    found = bootstrap(values, groups=groups)
    factor = float(stdtrit(count - 1, 1 - TAIL) / Z * np.sqrt(count / (count - 1)))
    low, high = (found.value + factor * (end - found.value) for end in (found.low, found.high))
    return Interval(found.value, max(low, float(values.min())), min(high, float(values.max())))


def wald(value: float, error: float, influence: np.ndarray, groups: Groups) -> Interval:
    """`error` is the standard error for independent cases, and `influence` [cases] each one's."""
    reach = Z * float(error * np.sqrt(design_effect(influence, groups)))
    return Interval(value, value - reach, value + reach)


def auroc(scores: np.ndarray, positive: np.ndarray, groups: Groups = None) -> Interval | None:
    """DeLong's interval on the logit scale, from `scores` [cases] and `positive` [cases] bool.

    Few cases of a class understate its variance, so it is then widened to cover Newcombe's.
    """
    if positive.all() or not positive.any():
        return None
    sides = positive, ~positive
    placed = placements(scores, positive)
    sizes = [side.sum() / design_effect(placed[side], among(groups, side)) for side in sides]
    area = float(placed[positive].mean())
    variance = sum(placed[side].var() / max(n - 1, 1) for side, n in zip(sides, sizes, strict=True))
    ends = []
    if variance > 0:
        reach = Z * np.sqrt(variance) / (area * (1 - area))
        ends += [expit(logit(area) - reach), expit(logit(area) + reach)]
    if variance == 0 or min(sizes) < FEWEST_FOR_DELONG:
        ends += [_newcombe_low(area, *sizes), 1 - _newcombe_low(1 - area, *sizes)]
    return Interval(area, float(min(ends)), float(max(ends)))


def placements(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """DeLong's: the share of the other class that each case is ranked rightly against.

    A tie counts half. Their mean over either class is the AUROC.
    """
    found = np.empty(len(scores))
    for side in (positive, ~positive):
        others, own = np.sort(scores[~side]), scores[side]
        ranks = others.searchsorted(own, "left") + others.searchsorted(own, "right")
        found[side] = ranks / (2 * len(others))
    return np.where(positive, found, 1 - found)


def _newcombe_low(area: float, positives: float, negatives: float) -> float:
    """The lowest true area that `area` is within `Z` of its own standard errors of."""
    if area == 0:
        return 0.0

    def excess(true: float) -> float:
        shape = (1 - true) / (2 - true) + true / (1 + true)
        variance = true * (1 - true) * (1 + ((positives + negatives) / 2 - 1) * shape)
        return float(area - true - Z * np.sqrt(variance / (positives * negatives)))

    return float(brentq(excess, 0, min(area, 1 - 1e-12)))


def share_is_lower(hits: float, cases: float, other_hits: float, other_cases: float) -> float:
    """The one-sided p-value of Fisher's exact test. Effective counts are rounded."""
    from scipy.stats import hypergeom  # slow to import, and the intervals do without

    hits, cases, other_hits, other_cases = map(round, (hits, cases, other_hits, other_cases))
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


def bootstrap(values: np.ndarray, draws: int = 1000, groups: np.ndarray | None = None) -> Interval:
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
    tails = np.quantile(np.concatenate(means), [TAIL, 1 - TAIL])
    low, high = mean + (tails - mean) * np.sqrt(size / count)
    return Interval(mean, float(low), float(high))
