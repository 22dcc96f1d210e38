"""Columns as a model's inputs. Quantile scaling makes skewed and zero-inflated ones comparable."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afa.core.parts import Part
from afa.core.schema import Schema

KNOTS = 32
LARGEST = np.finfo(np.float32).max
FEWEST_CASES = 5  # a value that fewer share is not stored, as it could single a case out


@dataclass(frozen=True)
class NormalScores(Part, kind="normal_scores"):
    """A rising, piecewise-linear map of each column to mean 0 and variance 1."""

    knots: np.ndarray  # [columns, KNOTS]; a column with fewer repeats its last
    scores: np.ndarray  # [columns, KNOTS]

    @staticmethod
    def fit(values: np.ndarray, measured: np.ndarray | None = None) -> "NormalScores":
        """Only `measured` cells count as cases that share a value: see `Cases.measured`."""
        from scipy.special import ndtri

        knots = np.zeros((values.shape[1], KNOTS), dtype=np.float32)
        scores = np.zeros_like(knots)
        levels = np.linspace(0, 1, KNOTS // 2)
        for index, column in enumerate(values.T):
            seen = np.sort(column[~np.isnan(column)])
            real = seen if measured is None else np.sort(column[measured[:, index]])
            if not len(real := real[~np.isnan(real)]):
                continue
            coded = _without_extremes(seen, real)
            # Quantiles of the distinct values keep detail beside a value that most cases share.
            both = [np.quantile(v, levels, method="nearest") for v in (coded, np.unique(coded))]
            own = np.unique(both)
            below, up_to = (coded.searchsorted(own, side) for side in ("left", "right"))
            normal = ndtri(np.clip((below + up_to) / 2 / len(seen), 0.005, 0.995))
            sharing = real.searchsorted(own, "right") - real.searchsorted(own)
            own = np.where(sharing < FEWEST_CASES, _rounded(own), own).clip(-LARGEST, LARGEST)
            mapped = np.interp(seen, own, normal)
            normal = (normal - mapped.mean()) / max(mapped.std(), 0.25)
            held = np.minimum(np.arange(KNOTS), len(own) - 1)
            knots[index], scores[index] = own[held], normal[held]
        return NormalScores(knots, scores)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """[cases, columns] → the same; NaN stays NaN."""
        scaled = np.full(values.shape, np.nan, dtype=np.float32)
        for index in np.flatnonzero(~np.isnan(values).all(axis=0)):
            scaled[:, index] = np.interp(values[:, index], self.knots[index], self.scores[index])
        return scaled

    def transform_cells(self, cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`transform` for scattered `cells` that are not NaN, each from its one of `columns`."""
        upper = (self.knots[columns] < cells[..., None]).sum(axis=-1).clip(1, KNOTS - 1)
        low, high = self.knots[columns, upper - 1], self.knots[columns, upper]
        with np.errstate(all="ignore"):  # equal knots
            share = np.nan_to_num((cells - low) / (high - low)).clip(0, 1)
        start = self.scores[columns, upper - 1]
        return start + share * (self.scores[columns, upper] - start)

    def of_columns(self, columns: np.ndarray) -> "NormalScores":
        return NormalScores(self.knots[columns], self.scores[columns])


def _without_extremes(rising: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The few outermost `real` values at each end become one that lies a little beyond the rest."""
    rare = min(FEWEST_CASES - 1, (len(real) - 1) // 2)
    low, high = float(real[rare]), float(real[-1 - rare])
    margin = (high - low) / 8 or max(abs(high) / 8, 1)
    return np.select(
        [rising < low, rising > high], [low - margin, high + margin], rising.astype(float)
    )


def _rounded(knots: np.ndarray) -> np.ndarray:
    """Each to as few digits as keep it apart from its neighbours."""
    gaps = np.diff(knots, prepend=-np.inf, append=np.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:]) if len(knots) > 1 else np.abs(knots) + 1
    units = 10 ** np.floor(np.log10(nearest / 2))
    return np.asarray((knots / units).round() * units)


def category_counts(schema: Schema) -> np.ndarray:
    """[columns]: the number of categories, or 0 for a column whose values are ordered."""
    return np.array([len(c.categories) * (c.kind == "categorical") for c in schema.columns])


@dataclass(frozen=True)
class Terms(Part, kind="linear_terms"):
    """A scaled value or one-hot categories for each column, and whether it is missing."""

    scaling: NormalScores
    categories: np.ndarray  # [columns]: 0 for an ordered column
    has_missing: np.ndarray  # [columns]: those that get a term for being missing

    @cached_property
    def columns(self) -> np.ndarray:
        """The column of each term: [terms], rising."""
        counts = np.maximum(self.categories, 1) + self.has_missing
        return np.repeat(np.arange(len(counts)), counts)

    def design(self, values: np.ndarray) -> np.ndarray:
        """[cases, columns] → [cases, terms]; an unknown value counts as 0."""
        columns, counts = self.columns, self.categories[self.columns]
        place = np.arange(len(columns)) - columns.searchsorted(columns)  # among its column's terms
        is_category, is_gap = place < counts, place == np.maximum(counts, 1)
        design = np.nan_to_num(self.scaling.transform(values)).take(columns, axis=1)
        design[:, is_category] = values[:, columns[is_category]] == place[is_category]
        design[:, is_gap] = np.isnan(values[:, columns[is_gap]])
        return design

    def blocks(self, values: np.ndarray) -> list[np.ndarray]:
        """`design`, cut into each column's [cases, its terms]."""
        return np.split(self.design(values), np.flatnonzero(np.diff(self.columns)) + 1, axis=1)

    def of_columns(self, columns: np.ndarray) -> "Terms":
        return Terms(
            self.scaling.of_columns(columns), self.categories[columns], self.has_missing[columns]
        )
