"""What a policy is tuned for: a score, the least price plus penalty, or a sensitivity.

An aim says which limits a method may be given, and what its quality is under them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from afa.choosing.frontier import Frontier, Limits, candidate_budgets
from afa.choosing.selection import AimName
from afa.choosing.settings import EvaluateSettings
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.significance import standard_errors
from afa.core.stop_rules import SensitivityRule, log_odds
from afa.metrics.scores import Measured, Outcomes
from afa.metrics.sweeps import outcomes_at, sample_cases
from afa.models.classifier import FullModel
from afa.stopping.sensitivity import (
    CLEARANCE,
    SomeMethod,
    bounded_threshold,
    critical_thresholds_of,
    specificity_shares,
    unstopped_runs,
    with_threshold,
)

CAUTION = 1.645  # standard errors: a one-sided 95% bound
DISTANCES = (None, 4.0, 3.0, 2.5, 2.0, 1.5, 1.0, 0.5)  # from a threshold, in log-odds
NEVER = 1e3  # a distance that no probability reaches
# Specificity at a high sensitivity moves several times as much as the AUROC does.
SENSITIVITY_TOLERANCE = 4


def at_operating_point(method: Method, cases: Cases, aim: AimName) -> Measured:
    """`method` as it runs without flags, with each case's share in what `aim` maximises."""
    if cases.redrawn is not None:
        draws = [at_operating_point(method, draw, aim) for draw in cases.draws]
        return Measured(np.array([d.quality for d in draws]), np.array([d.spent for d in draws]))
    outcomes = outcomes_at(method, cases, [method.budget])
    if rule := method.stop.sensitivity:
        assert method.schema.sensitivity is not None
        critical, positive = critical_thresholds_of(method, cases), cases.labels == rule.positive
        quality = specificity_shares(critical, positive, method.schema.sensitivity)
    else:
        quality = -outcomes.costs[:, 0] if aim == "cost" else outcomes.shares()[:, 0]
    return Measured(quality, outcomes.spent[:, 0])


@dataclass
class ScoreAim:
    """The least spend that keeps the AUROC, accuracy or R²."""

    dataset: Dataset
    settings: EvaluateSettings
    held_out: Cases  # on which the methods that are compared are out of fold
    name: ClassVar[AimName] = "score"

    @cached_property
    def cases(self) -> Cases:
        """Those that every choice is made on."""
        return sample_cases(self.held_out, self.settings.max_cases)

    @property
    def tolerance(self) -> float:
        return self.settings.tolerance

    def wanted(self, complete: np.ndarray) -> float:
        """The quality that limits should reach, from the probabilities with every feature."""
        if self.settings.quality is not None:
            return self.settings.quality
        schema, spent = self.dataset.schema, np.zeros((len(complete), 1))
        outcomes = Outcomes.of(schema, schema.task.truth(self.cases), spent, complete[:, None])
        return float(outcomes.shares().mean()) - self.tolerance

    def frontier(self, method: Method, stops: bool) -> Frontier:
        """`method` is out of fold. If it has a stop level, the user has set that."""
        budgets, levels = candidate_budgets(method.schema), [method.stop.level]
        if stops and method.stop.level is None:
            levels += method.schema.task.stop_levels
        outcomes = outcomes_at(method.stopping(level=None), self.cases, budgets, levels)
        shares, loosest = outcomes.shares(), [-len(levels)]
        seen = standard_errors(shares - shares[:, loosest], self.cases.groups)
        # A few cases may show no gap at all. How far beliefs had yet to move tells of that risk.
        unseen = np.linalg.norm(outcomes.beliefs - outcomes.beliefs[:, loosest], axis=0)
        unseen /= np.sqrt(len(self.cases) * len(self.cases.each_once))
        shape = len(budgets), len(levels)
        return Frontier(
            budgets,
            levels,
            scores=shares.mean(axis=0).reshape(shape),
            spent=outcomes.spent.mean(axis=0).reshape(shape),
            margins=CAUTION * np.hypot(seen, unseen).reshape(shape),
        )

    def recommended(self, frontier: Frontier, target: float) -> Limits:
        if self.settings.confidence == 1:  # the user asks for the budget to be spent
            return Limits(frontier.budgets[-1], frontier.stops[0])
        return frontier.cheapest(target)

    def limited(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        """With these limits as its own."""
        return method.stopping(budget=limits.budget, level=limits.stop)

    def limited_for_choice(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        """Like `limited`, but from `cases` alone."""
        return self.limited(method, limits)

    def complete_threshold(self, complete: FullModel) -> float | None:
        """The log-odds from which ordering everything decides, if the penalties do not say."""
        return None


class CostAim(ScoreAim):
    """The least price plus penalty. Methods stop by themselves, so there are no limits to pick."""

    name = "cost"

    def frontier(self, method: Method, stops: bool) -> Frontier:
        nothing = np.zeros((1, 1))
        return Frontier([method.schema.budget], [method.stop.level], nothing, nothing, nothing)

    def wanted(self, complete: np.ndarray) -> float:
        return 0.0


class SensitivityAim(ScoreAim):
    """A stated share of the positive cases, caught cheaply and with high specificity.

    The limits are picked on `cases`. The threshold comes last, from cases kept for it alone.
    """

    name = "sensitivity"

    @property
    def tolerance(self) -> float:
        return SENSITIVITY_TOLERANCE * self.settings.tolerance

    def wanted(self, complete: np.ndarray) -> float:
        return self._quality(log_odds(complete, self._positive)) - self.tolerance

    def frontier(self, method: Method, stops: bool) -> Frontier:
        budgets = candidate_budgets(method.schema)
        distances = list(DISTANCES if stops else DISTANCES[:1])
        runs, positive = unstopped_runs(method, self.cases, budgets), self._is_positive(self.cases)
        scores, spent = np.zeros((2, len(budgets), len(distances)))
        for row, column in np.ndindex(scores.shape):
            rule = self._rule(Limits(budgets[row], distances[column]))
            critical = runs[row].critical_thresholds(rule)
            threshold = float(np.quantile(critical[positive], 1 - self._target)) - CLEARANCE
            scores[row, column] = self._quality(critical)
            spent[row, column] = runs[row].spent_under(replace(rule, threshold=threshold)).mean()
        return Frontier(budgets, distances, scores, spent, np.zeros_like(scores))

    def recommended(self, frontier: Frontier, target: float) -> Limits:
        schema, negative = self.dataset.schema, 1 - self._positive
        if schema.penalties is None:
            return frontier.cheapest(target)
        # The target fixes the missed cases, which leaves the price and the false alarms.
        penalties = schema.penalty_matrix[negative]
        per_alarm = penalties[self._positive] - penalties[negative]
        alarms = (1 - frontier.credited) * np.mean(self.cases.labels == negative)
        return frontier.limits((frontier.spent + per_alarm * alarms).argmin())

    def limited(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        return with_threshold(method, self._rule(limits), self.threshold_cases)

    def limited_for_choice(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        """With a threshold of their own, so that the cases kept for the real one sway no choice."""
        return with_threshold(method, self._rule(limits), self.cases[self._is_positive(self.cases)])

    def complete_threshold(self, complete: FullModel) -> float | None:
        found = [complete.probabilities(draw.values) for draw in self.threshold_cases.draws]
        return bounded_threshold(log_odds(np.array(found), self._positive), self._target)[0]

    @property
    def _positive(self) -> int:
        return self.dataset.schema.positive_class

    @property
    def _target(self) -> float:
        assert self.dataset.schema.sensitivity is not None
        return self.dataset.schema.sensitivity

    def _is_positive(self, cases: Cases) -> np.ndarray:  # [cases]
        return np.asarray(cases.labels == self._positive)

    @cached_property
    def threshold_cases(self) -> Cases:
        """The positive validation cases; of a group only one, as the bound needs independence."""
        positives = np.flatnonzero(self._is_positive(self.dataset.validation))
        cases = self.dataset.validation[np.random.default_rng(0).permutation(positives)]
        return cases if cases.groups is None else cases[np.unique(cases.groups, True)[1]]

    def _quality(self, critical: np.ndarray) -> float:
        shares = specificity_shares(critical, self._is_positive(self.cases), self._target)
        return float(shares.mean())

    def _rule(self, limits: Limits) -> SensitivityRule:
        """Still without its threshold."""
        distance = limits.stop or NEVER
        prior = log_odds(np.bincount(self.dataset.train.labels, minlength=2) + 0.5, self._positive)
        return SensitivityRule(
            self._positive,
            threshold=0.0,
            width=distance,
            budget=limits.budget,
            early_from=float(prior + distance / 2),
        )
