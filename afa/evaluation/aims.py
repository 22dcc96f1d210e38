"""What a policy is tuned for: the least price plus penalty, a score, or a sensitivity.

An aim says which limits a method may be given, and how it is measured under them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.selection import standard_errors
from afa.evaluation.everything import order_everything
from afa.evaluation.frontier import Frontier, Limits, candidate_budgets
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.scoring import measure, sample_cases
from afa.evaluation.settings import EvaluateSettings
from afa.models.classifier import FullModel

CAUTION = 1.645  # standard errors: a one-sided 95% bound


@dataclass(frozen=True)
class Measured:
    """One way to work, on some cases."""

    outcomes: Outcomes  # at one point
    quality: np.ndarray  # [cases]: each one's share in what the aim maximises

    @property
    def spent(self) -> np.ndarray:  # [cases]
        return self.outcomes.spent[:, 0]


@dataclass
class ScoreAim:
    """The least spend that keeps the AUROC, accuracy or R²."""

    dataset: Dataset
    settings: EvaluateSettings
    held_out: Cases  # on which the methods that are compared are out of fold
    name: ClassVar[Literal["score", "cost", "sensitivity"]] = "score"

    @cached_property
    def cases(self) -> Cases:
        """Those that every choice is made on."""
        return sample_cases(self.held_out, self.settings.max_cases)

    @property
    def tolerance(self) -> float:
        return self.settings.tolerance

    @property
    def stop_level(self) -> float | None:
        return self.settings.stop_level(self.dataset.schema)

    def wanted(self, complete: np.ndarray) -> float:
        """The quality that limits should reach, from the probabilities with every feature."""
        if self.settings.quality is not None:
            return self.settings.quality
        schema, spent = self.dataset.schema, np.zeros((len(complete), 1))
        outcomes = Outcomes.of(schema, schema.task.truth(self.cases), spent, complete[:, None])
        return float(outcomes.shares().mean()) - self.tolerance

    def frontier(self, method: Method, stops: bool) -> Frontier:
        budgets, given = candidate_budgets(method.schema), self.stop_level
        levels: list[float | None] = [given if stops else None]
        if stops and given is None:
            levels += method.schema.task.stop_levels
        outcomes = measure(method.on_validation().stopping_at(None), self.cases, budgets, levels)
        shares, loosest = outcomes.shares(), [-len(levels)]
        seen = standard_errors(shares - shares[:, loosest], self.cases.groups)
        # A few cases may show no gap at all. How far beliefs had yet to move tells of that risk.
        unseen = np.linalg.norm(outcomes.beliefs - outcomes.beliefs[:, loosest], axis=0)
        margins = CAUTION * np.hypot(seen, unseen / len(self.cases))
        figures = shares.mean(axis=0), outcomes.spent.mean(axis=0), margins
        return Frontier(budgets, levels, *(row.reshape(len(budgets), -1) for row in figures))

    def recommended(self, frontier: Frontier, target: float) -> Limits:
        if self.settings.confidence == 1:  # the user asks for the budget to be spent
            return Limits(frontier.budgets[-1], frontier.stops[0])
        return frontier.cheapest(target)

    def limited(self, method: Method, limits: Limits) -> Method:
        """With these limits as its own."""
        return replace(method.stopping_at(limits.stop), default_budget=limits.budget)

    def measure(self, method: Method, limits: Limits, cases: Cases) -> Measured:
        return self._measured(measure(self.limited(method, limits), cases, [limits.budget]))

    def on_choice_cases(self, method: Method, limits: Limits) -> Measured:
        return self.measure(method, limits, self.cases)

    def everything(self, complete: FullModel, cases: Cases) -> Measured:
        return self._measured(order_everything(self.dataset.schema, complete, cases))

    def _measured(self, outcomes: Outcomes) -> Measured:
        return Measured(outcomes, outcomes.shares()[:, 0])


class CostAim(ScoreAim):
    """The least price plus penalty. Methods stop by themselves, so there are no limits to pick."""

    name = "cost"

    def frontier(self, method: Method, stops: bool) -> Frontier:
        stop = self.stop_level if stops else None
        return Frontier([method.schema.budget], [stop], *np.zeros((3, 1, 1)))

    def wanted(self, complete: np.ndarray) -> float:
        return 0.0

    def _measured(self, outcomes: Outcomes) -> Measured:
        return Measured(outcomes, -outcomes.costs[:, 0])
