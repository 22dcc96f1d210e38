"""A method's validation quality and spend under each of its limits, and picking among those."""

from dataclasses import dataclass, field, replace

import numpy as np

from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema
from afa.metrics.scores import ROUNDING


@dataclass(frozen=True)
class Limits:
    budget: float
    # A confidence or an interval's width; or, under a sensitivity target, the distance from its
    # threshold in log-odds.
    stop: float | None = None


Ceilings = dict[Limits, float]  # the mean spend that each may have on new cases; the best first


@dataclass(frozen=True)
class Frontier:
    """Budgets rise along the first axis; along the second, cases stop ever earlier."""

    budgets: list[float]
    stops: list[float | None]
    scores: np.ndarray  # [budgets, stops]
    spent: np.ndarray  # [budgets, stops]
    margins: np.ndarray  # [budgets, stops]: how much of each score may be luck
    shares: np.ndarray | None = None  # [cases, budgets, stops]: their mean is the score
    ceilings: Ceilings = field(default_factory=dict)  # to keep a mean budget by

    @property
    def credited(self) -> np.ndarray:
        """Among hundreds of points, some cheap one scores well by luck. So a point is credited
        with its score less its margin, and never with more than a point of looser limits.
        """
        bounds = self.scores - self.margins
        return np.minimum.accumulate(np.minimum.accumulate(bounds[::-1])[::-1], axis=1)

    @property
    def best(self) -> float:
        return float(self.credited.max())

    def without_margins(self) -> "Frontier":
        return replace(self, margins=np.zeros_like(self.margins))

    def reaches(self, target: float) -> bool:
        return self.best >= target - ROUNDING

    def cheapest(self, target: float) -> Limits:
        """The cheapest limits that reach `target`, or else those of the highest score."""
        good = self.credited >= target - ROUNDING
        if not good.any():
            good = self.scores >= self.scores.max() - ROUNDING
        keys = -self.scores.ravel(), np.where(good, self.spent, np.inf).ravel()
        return self.limits(np.lexsort(keys)[0])

    def levelling_off(self, tolerance: float) -> tuple[Limits, float]:
        """Where more money stops helping, and the score there. Beyond it any order catches up."""
        plain = self.without_margins()
        return plain.cheapest(level := plain.best - 2 * tolerance), level

    def best_for(self, spend: float) -> dict[Limits, float]:
        """The best mix of at most two limits whose mean spend is `spend`, with each one's share.

        Limits come in steps, so a single one would spend more or less than it is compared with.
        """
        spent, credited = self.spent.ravel(), self.without_margins().credited.ravel()
        below = np.flatnonzero(spent <= max(spend, spent.min()) + ROUNDING)
        above = np.setdiff1d(np.arange(len(spent)), below)
        single = below[np.lexsort((spent[below], credited[below]))[-1]]
        share = (spend - spent[below, None]) / (spent[above] - spent[below, None])  # of the dearer
        mixed = credited[below, None] + share * (credited[above] - credited[below, None])
        if mixed.max(initial=-np.inf) <= credited[single] + ROUNDING:
            return {self.limits(single): 1.0}
        row, column = np.unravel_index(mixed.argmax(), mixed.shape)
        dearer = float(share[row, column])
        return {self.limits(int(below[row])): 1 - dearer, self.limits(int(above[column])): dearer}

    def shares_for(self, spend: float) -> np.ndarray:
        """Each case's share in the best score for a mean `spend`: [cases]."""
        assert self.shares is not None
        mix = self.best_for(spend)
        rows, columns = zip(*map(self._place, mix), strict=True)
        return np.asarray(self.shares[:, rows, columns] @ list(mix.values()))

    def limits(self, flat_index: int | np.integer) -> Limits:
        row, column = divmod(int(flat_index), len(self.stops))
        return Limits(self.budgets[row], self.stops[column])

    def score_at(self, limits: Limits) -> float:
        return float(self.scores[self._place(limits)])

    def spend_at(self, limits: Limits) -> float:
        return float(self.spent[self._place(limits)])

    def _place(self, limits: Limits) -> tuple[int, int]:
        return self.budgets.index(limits.budget), self.stops.index(limits.stop)


def candidate_budgets(schema: Schema) -> list[float]:
    """The least and the curve's, rounded down as far as buys the same: 38.3955 becomes 38.39."""
    prices = schema.price_list
    step = max(1, int(np.gcd.reduce([*prices.prices, *prices.fees])))
    units = {to_units(b) // step * step for b in (schema.least_budget, *schema.curve_budgets)}
    return [amount / UNITS_PER_MONEY for amount in sorted(units)]
