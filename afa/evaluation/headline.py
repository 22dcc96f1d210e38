"""The answer to "what does the policy save at equal quality?"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema
from afa.evaluation.bootstrap import Estimate, standard_errors
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.results import OperatingPoint, Standing, Verdict
from afa.evaluation.scoring import ROUNDING, measure

CONFIDENCE_LEVELS = (None, 0.999, 0.998, 0.995, 0.99, 0.98, 0.97, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6)
CAUTION = 1.645  # standard errors: a one-sided 95% bound


@dataclass(frozen=True)
class Frontier:
    """A method's validation score and mean spend at each budget and confidence level.

    Among hundreds of points, some cheap one scores well by luck. So a point is credited with its
    score less the uncertainty of its gap to the loosest limits, and never with more than a point
    of higher budget or confidence.
    """

    limits: list[tuple[float, float | None]]
    scores: np.ndarray
    credited: np.ndarray
    spent: np.ndarray

    @staticmethod
    def of(method: Method, cases: Cases, confidences: Sequence[float | None]) -> "Frontier":
        """`confidences` must fall, from None if that is among them."""
        budgets = _budgets(method.schema)
        outcomes = measure(method, cases, budgets, confidences)
        shares, loosest = outcomes.shares(), [-len(confidences)]
        seen = standard_errors(shares - shares[:, loosest], cases.groups)
        # A few cases may show no gap at all. How far beliefs had yet to move tells of that risk.
        unseen = np.linalg.norm(outcomes.beliefs - outcomes.beliefs[:, loosest], axis=0)
        scores, errors = shares.mean(axis=0), np.hypot(seen, unseen / len(cases))
        bounds = (scores - CAUTION * errors).reshape(len(budgets), -1)
        credited = np.minimum.accumulate(np.minimum.accumulate(bounds[::-1])[::-1], axis=1)
        limits = list(product(budgets, confidences))
        return Frontier(limits, scores, credited.ravel(), outcomes.spent.mean(axis=0))

    @property
    def best(self) -> float:
        return float(self.credited.max())

    def reaches(self, target: float) -> bool:
        return self.best >= target - ROUNDING

    def cheapest(self, target: float) -> OperatingPoint:
        """The cheapest point that reaches `target`, or else the one of highest score."""
        good = self.credited >= target - ROUNDING
        if not good.any():
            good = self.scores >= self.scores.max() - ROUNDING
        best = int(np.lexsort((-self.scores, np.where(good, self.spent, np.inf)))[0])
        budget, confidence = self.limits[best]
        return OperatingPoint(
            budget=budget,
            confidence=confidence,
            validation_score=self.scores[best],
            validation_spent=self.spent[best],
            reached=self.reaches(target),
        )


def _budgets(schema: Schema) -> list[float]:
    """Zero and the curve's, rounded down as far as buys the same: 38.3955 becomes 38.39."""
    prices = schema.price_list
    step = max(1, int(np.gcd.reduce([*prices.prices, *prices.fees])))
    units = {to_units(budget) // step * step for budget in (0, *schema.curve_budgets)}
    return [amount / UNITS_PER_MONEY for amount in sorted(units)]


def standing(
    point: OperatingPoint | None,
    own: Outcomes,
    policy: Outcomes,
    estimate: Callable[[np.ndarray], Estimate],
) -> Standing:
    shares, spent = own.shares()[:, 0], own.spent[:, 0]
    return Standing(
        point=point,
        score=estimate(shares),
        spent=estimate(spent),
        score_difference=estimate(policy.shares()[:, 0] - shares),
        spent_difference=estimate(policy.spent[:, 0] - spent),
    )


def verdict(fixed_list: Standing, tolerance: float) -> Verdict:
    """Adapting pays if it is clearly cheaper and as good, or clearly better and no dearer."""
    score, spent = fixed_list.score_difference, fixed_list.spent_difference
    cheaper, better = spent.high < -ROUNDING, score.low > ROUNDING
    if (cheaper and score.mean >= -tolerance - ROUNDING) or (better and spent.mean <= ROUNDING):
        return "pays"
    return "trade_off" if cheaper or better else "does_not_pay"
