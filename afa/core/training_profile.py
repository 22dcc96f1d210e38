"""What a policy remembers of its training table, so that another table can be compared with it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.row_fingerprints import distinctive_fingerprints, fingerprints_of
from afa.core.schema import Schema

LEVELS = np.arange(1, 20) / 20  # 5% to 95%; a stored format, like the fingerprints
FEWEST_VALUES = 30  # with fewer, the outer quantiles would be single patients' extremes
MOST_SUMMARISED = 100_000
# A value is far out once it leaves all but this share of a column by half of their span.
STRAYS = 0.001
SMALL_STRAYS = 0.005  # the same among magnitudes, which come very near zero by chance
SMALLEST_FACTOR = 1.5  # between two units; years and temperatures move by less
FAR_SMALLER = 5  # a value is far out from this many times under nearly all magnitudes
LARGEST_FACTOR = 10  # by which a tail is taken to go on, where the profile does not say

# A case is far out if its three most extreme values go further, together, than in all but this
# share of the training cases, whose every result counts.
FAR_CASES, EXTREMES = 0.01, 3
TAIL = 0.002  # a value goes 1 far once it leaves all but this share of its column behind
LEAST_FAR = 2.0  # in a small table, a new case easily passes all the others


@dataclass(frozen=True)
class TrainingProfile(Part, kind="training_profile"):
    """Summaries of columns and one-way fingerprints of rows. It holds no row."""

    cases: int
    class_counts: np.ndarray  # [classes] int64
    empty: np.ndarray  # [columns]: the share of empty cells
    # The shares below are of a column's filled cells. These three arrays are [columns, LEVELS],
    # with NaN for a column that is not numbers or dates, or that has too few of them.
    quantiles: np.ndarray
    below: np.ndarray  # the share under each quantile, which ties set apart from its level
    at_most: np.ndarray
    category_shares: list[list[float]]  # [columns][categories]; no, yes; or none for other kinds
    fingerprints: np.ndarray  # sorted int64, of the rows that no other case would equal by chance
    recognisable: int  # how many of the cases have a fingerprint
    bounds: np.ndarray | None = None  # [columns, 2]: beyond them a value is far out; NaN for none
    # [columns]: a round number below nearly all magnitudes but zero. Formats 2 and 3 have none.
    smallest: np.ndarray | None = None
    group_size: float = 1.0  # how many rows a row's patient has, on average
    # [columns, 2]: from each outer quantile to its `TAIL`; NaN for times, and without quantiles
    tails: np.ndarray | None = None
    farthest: float = LEAST_FAR

    @staticmethod
    def of(schema: Schema, cases: Cases) -> "TrainingProfile":
        """`cases` are all the training and validation rows of a table."""
        sample = cases.sample(MOST_SUMMARISED, seed=0).values
        quantiles, below, at_most = np.full((3, schema.width, len(LEVELS)), np.nan)
        bounds = np.full((schema.width, 2), np.nan)
        smallest, tails = np.full(schema.width, np.nan), bounds.copy()
        clocks = schema.records.clocks if schema.records else ()
        category_shares: list[list[float]] = []
        for index, column in enumerate(schema.columns):
            filled = np.sort(sample[~np.isnan(sample[:, index]), index])
            categories = 2 if column.kind == "yes_no" else len(column.categories)
            category_shares.append([])
            if categories:
                counts = np.bincount(filled.astype(np.int64), minlength=categories)
                category_shares[index] = (counts / max(len(filled), 1)).tolist()
            elif len(filled) >= FEWEST_VALUES:
                numbers = filled.astype(np.float64)
                is_time = column.form == "hours" or column.name in clocks
                quantiles[index] = rounded_quantiles(np.quantile(numbers, LEVELS))
                # Compared as they are stored, so that a round quantile equals its value.
                points = quantiles[index].astype(filled.dtype)
                below[index] = filled.searchsorted(points, "left") / len(filled)
                at_most[index] = filled.searchsorted(points, "right") / len(filled)
                floor = -np.inf if (cases.values[:, index] < 0).any() else 0
                least = floor if column.low is None else column.low
                bounds[index] = _bounds(numbers).clip(least, column.high)
                smallest[index] = _smallest(np.abs(numbers[numbers != 0]))
                if column.kind == "numeric" and not is_time:
                    lengths = (_ends(numbers, TAIL) - quantiles[index, [0, -1]]) * [-1, 1]
                    tails[index] = [float(f"{max(length, 0):.1e}") for length in lengths]
        fingerprints = distinctive_fingerprints(cases.values)
        patients = cases.ids if cases.groups is None else cases.groups
        sizes = np.unique_counts(patients).counts
        profile = TrainingProfile(
            cases=len(cases),
            class_counts=np.bincount(cases.labels, minlength=len(schema.classes)),
            empty=np.isnan(cases.values).mean(axis=0),
            quantiles=quantiles,
            below=below,
            at_most=at_most,
            category_shares=category_shares,
            fingerprints=np.unique(fingerprints),
            recognisable=len(fingerprints),
            bounds=bounds,
            smallest=smallest,
            group_size=float(sizes @ sizes / len(cases)),
            tails=tails,
        )
        farthest = np.quantile(profile._extremes_of(sample)[1].sum(axis=1), 1 - FAR_CASES)
        return replace(profile, farthest=max(LEAST_FAR, round(float(farthest), 2)))

    def far_results(self, known: np.ndarray) -> np.ndarray:
        """Those of `known` [cases, width] that put a case far from the training cases."""
        assert self.tails is not None
        slots, distances = self._extremes_of(known)
        jointly = np.zeros(known.shape, dtype=bool)
        far = distances.sum(axis=1, keepdims=True) > self.farthest
        np.put_along_axis(jointly, slots, far & (distances > 0), axis=1)
        return jointly | (self.far_out(known) & ~np.isnan(self.tails[:, 0]))

    def _extremes_of(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each case's most extreme columns, and how far they go: both [cases, EXTREMES]."""
        assert self.tails is not None
        low, high = self.quantiles[:, [0, -1]].T.astype(np.float32)
        down, up = np.where(self.tails > 0, self.tails, np.nan).T.astype(np.float32)
        distances = np.fmax(np.fmax((low - values) / down, (values - high) / up), 0)
        count = min(EXTREMES, values.shape[1])
        slots = np.argpartition(-distances, count - 1, axis=1)[:, :count]
        return slots, np.take_along_axis(distances, slots, axis=1)

    def renewed(self, new: "TrainingProfile") -> "TrainingProfile":
        """With `new` as the reference for drift. A row or a value that either knows stays known."""
        few = np.isnan(new.quantiles)
        bounds, smallest = self.bounds, self.smallest
        assert new.bounds is not None and new.smallest is not None and new.tails is not None
        if bounds is not None:
            low, high = np.minimum(bounds, new.bounds)[:, 0], np.maximum(bounds, new.bounds)[:, 1]
            bounds = np.where(few[:, :1], bounds, np.column_stack([low, high]))
        return replace(
            new,
            quantiles=np.where(few, self.quantiles, new.quantiles),
            below=np.where(few, self.below, new.below),
            at_most=np.where(few, self.at_most, new.at_most),
            fingerprints=np.union1d(self.fingerprints, new.fingerprints),
            recognisable=min(new.recognisable, new.cases * self.recognisable // self.cases),
            bounds=bounds,
            smallest=None if smallest is None else np.fmin(smallest, new.smallest),
            tails=new.tails if self.tails is None else np.where(few[:, :1], self.tails, new.tails),
            farthest=max(self.farthest, new.farthest),
        )

    @cached_property
    def extremes(self) -> np.ndarray:
        """`bounds`, with what formats 2 and 3 allow to tell: whether values are ever negative."""
        if self.smallest is not None and self.bounds is not None:
            return self.bounds
        unknown = np.full((len(self.empty), 2), np.nan)
        low, high = (unknown if self.bounds is None else self.bounds).T
        # The bounds lie half a span beyond the values, and up to one step of rounding more.
        half_span = (high - low) / 4
        step = 10 ** np.floor(np.log10(np.where(half_span > 0, half_span, np.nan)))
        negative = (self.quantiles[:, 0] < 0) | (low + half_span + step < 0)
        unsigned = ~negative & ~np.isnan(self.quantiles[:, 0])
        return np.column_stack([np.where(unsigned, np.fmax(low, 0), low), high])

    @property
    def never_negative(self) -> np.ndarray:
        """[columns] bool: where that is certain, as it is not in formats 2 and 3."""
        return (self.extremes[:, 0] >= 0) & (self.smallest is not None)

    def far_out(self, values: np.ndarray) -> np.ndarray:
        """Which of `values` [cases, width] lie far outside the training range."""
        low, high = self.extremes.T.astype(np.float32)
        tiny = (low >= 0) & (values > 0) & (values < self.magnitudes[:, 0] / FAR_SMALLER)
        return (values < low) | (values > high) | tiny

    @cached_property
    def magnitudes(self) -> np.ndarray:
        """[columns, 2]: between these lie nearly all values but zero, whatever their sign."""
        sizes = np.full((3, len(self.empty)), np.nan)  # each column's least, median and largest
        for slot, quantiles in enumerate(np.abs(self.quantiles)):
            if np.count_nonzero(quantiles) > 1:
                sizes[:, slot] = np.quantile(quantiles[quantiles != 0], [0, 0.5, 1])
        (low, middle, high), (least, most) = sizes, self.extremes.T
        # Where an end was not stored, the tail goes on twice as far as from the median.
        factors = np.square([middle / low, high / middle]).clip(1, LARGEST_FACTOR)
        down, up = np.where(self.quantiles[:, 0] <= 0, LARGEST_FACTOR, factors)
        smallest = low / down if self.smallest is None else self.smallest
        largest = np.where(np.isnan(most), high * up, np.fmax(most, -least))
        return np.column_stack(
            [np.fmin(smallest, low / SMALLEST_FACTOR), np.fmax(largest, high * SMALLEST_FACTOR)]
        )

    def seen(self, values: np.ndarray) -> np.ndarray:
        """Which of `values` [cases, width] are known to be training rows: [cases] bool."""
        return np.isin(fingerprints_of(values), self.fingerprints)


def rounded_quantiles(quantiles: np.ndarray) -> np.ndarray:
    """With only the digits that tell them apart, so that none is a patient's exact value."""
    if not np.ptp(quantiles) > 0:  # there are none, or they are nearly everyone's value
        return quantiles
    gaps = np.abs(quantiles[:, None] - np.append(quantiles, 0))
    gaps = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    powers = np.floor(np.log10(gaps / 2))
    return np.array([round(q, -int(p)) for q, p in zip(quantiles.tolist(), powers, strict=True)])


def _ends(values: np.ndarray, strays: float) -> np.ndarray:
    """The most extreme value is always left out, so that no one patient sets an end."""
    strays = max(strays, 1 / (len(values) - 1))
    return np.quantile(values, [strays, 1 - strays])


def _bounds(filled: np.ndarray) -> np.ndarray:
    """Rounded outwards, so that they give away no case's own value."""
    low, high = _ends(filled, STRAYS)
    if not (span := high - low):
        return np.full(2, np.nan)
    step = 10 ** np.floor(np.log10(span / 2))
    return step * np.array([np.floor((low - span / 2) / step), np.ceil((high + span / 2) / step)])


def _smallest(sizes: np.ndarray) -> float:
    if len(sizes) < FEWEST_VALUES:
        return 0.0
    low = _ends(sizes, SMALL_STRAYS)[0] / SMALLEST_FACTOR
    step = 10 ** np.floor(np.log10(low))
    return float(step * np.floor(low / step))
