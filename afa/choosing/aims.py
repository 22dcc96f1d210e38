"""What a policy is tuned for: a score, the least price plus penalty, or a sensitivity.

An aim says which limits a method may be given, and what its quality is under them. With a
mean budget, what it recommends keeps that too.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from afa.choosing.frontier import Frontier, Limits, candidate_budgets
from afa.choosing.mean_budget import (
    CAUTION,
    Affordable,
    affordable,
    ceiling,
    levels_spending,
    loosest,
    marked_up,
    refitted_within,
)
from afa.choosing.selection import AimName
from afa.choosing.settings import EvaluateSettings
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.significance import standard_errors
from afa.core.stop_rules import SensitivityRule, log_odds
from afa.metrics.scores import Measured, Outcomes
from afa.metrics.sweeps import outcomes_at, sample_cases
from afa.models.classifier import FullModel
from afa.reading.penalties import independent_positives
from afa.stopping.sensitivity import (
    CLEARANCE,
    SomeMethod,
    UnstoppedRun,
    all_and_each,
    bounded_threshold,
    critical_thresholds_of,
    specificity_shares,
    unstopped_runs,
    with_threshold,
)

LOG_MARKUPS, HALVINGS = (3, -2), 9  # the powers of ten that are searched, and how finely
DISTANCES = (4.0, 3.0, 2.5, 2.0, 1.5, 1.0, 0.5)  # from a threshold, in log-odds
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

    @property
    def mean_budget(self) -> float | None:
        return self.dataset.schema.mean_budget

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
            levels += self._levels(method, budgets)
        outcomes = outcomes_at(method.stopping(level=None), self.cases, budgets, levels)
        shares, widest = outcomes.shares(), [-len(levels)]
        seen = standard_errors(shares - shares[:, widest], self.cases.groups)
        # A few cases may show no gap at all. How far beliefs had yet to move tells of that risk.
        unseen = np.linalg.norm(outcomes.beliefs - outcomes.beliefs[:, widest], axis=0)
        unseen /= np.sqrt(len(self.cases) * len(self.cases.each_once))
        shape = len(budgets), len(levels)
        frontier = Frontier(
            budgets,
            levels,
            scores=shares.mean(axis=0).reshape(shape),
            spent=outcomes.spent.mean(axis=0).reshape(shape),
            margins=CAUTION * np.hypot(seen, unseen).reshape(shape),
            shares=shares.reshape(-1, *shape),
        )
        return self._with_ceilings(frontier, ceiling(outcomes.spent, self.cases).reshape(shape))

    def recommended(self, frontier: Frontier, target: float) -> Limits:
        """Those that reach `target` most cheaply; or else the best that keep the mean budget."""
        limits = self._preferred(frontier, target)
        if self.mean_budget:
            return affordable(frontier.ceilings, self.mean_budget, limits)
        return limits

    def limited(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        """With these limits as its own; with tighter ones, if it would break the mean budget."""
        if self.mean_budget and isinstance(limits, Affordable):
            return refitted_within(limits, partial(self._at, method), self.cases, self.mean_budget)
        return self._at(method, limits)

    def limited_for_choice(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        """Like `limited`, but from `cases` alone."""
        return self._at(method, limits)

    def complete_threshold(self, complete: FullModel) -> float | None:
        """The log-odds from which ordering everything decides, if the penalties do not say."""
        return None

    def _at(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        return method.stopping(budget=limits.budget, level=limits.stop)

    def _levels(self, method: Method, budgets: list[float]) -> list[float]:
        """Each stops cases earlier than the one before."""
        levels, numbers = set(method.schema.task.stop_levels), method.schema.numbers
        if self.mean_budget:
            levels |= levels_spending(
                self.mean_budget,
                unstopped_runs(method, self.cases, budgets),
                spent_at=lambda run, level: run.spent_under(method.sure_at(level)),
                cases=self.cases,
                ends=(8 * numbers.deviation, 0) if numbers else (1 / len(method.schema.classes), 1),
            )
        return sorted(levels, reverse=not numbers)

    def _preferred(self, frontier: Frontier, target: float) -> Limits:
        if self.settings.confidence == 1:  # the user asks for the budget to be spent
            return Limits(frontier.budgets[-1], frontier.stops[0])
        return frontier.cheapest(target)

    def _merits(self, frontier: Frontier) -> np.ndarray:  # [budgets, stops]
        return frontier.credited

    def _with_ceilings(self, frontier: Frontier, ceilings: np.ndarray) -> Frontier:
        """`ceilings` are [budgets, stops]."""
        keys = ceilings.ravel(), -frontier.scores.ravel(), -self._merits(frontier).ravel()
        found = {frontier.limits(at): float(ceilings.flat[at]) for at in np.lexsort(keys)}
        return replace(frontier, ceilings=found)


class CostAim(ScoreAim):
    """The least price plus penalty. Methods stop by themselves, so a frontier is one point.

    To keep a mean budget, a method gets a lower budget, or as its `stop` a markup on prices.
    """

    name = "cost"

    def frontier(self, method: Method, stops: bool) -> Frontier:
        nothing, budget = np.zeros((1, 1)), method.schema.budget
        if (most := self.mean_budget) is None:
            return Frontier([budget], [None], nothing, nothing, nothing)
        tried: dict[Limits, tuple[float, float]] = {}  # the mean cost, and the ceiling

        def keeps(budgets: list[float], markup: float | None = None) -> bool:
            found = outcomes_at(marked_up(method, markup or 0), self.cases, budgets)
            figures = zip(found.costs.mean(axis=0), ceiling(found.spent, self.cases), strict=True)
            tried.update(zip((Limits(one, markup) for one in budgets), figures, strict=True))
            return tried[Limits(budgets[-1], markup)][1] <= most

        weighs_prices = marked_up(method, 1) is not method
        lower = candidate_budgets(method.schema)[: -1 : 4 if weighs_prices else 1]
        if keeps([*lower, budget]):  # it stays as it is; the others are for a dearer refit
            tried[Limits(budget)] = -np.inf, tried[Limits(budget)][1]
        elif weighs_prices:
            loosest(lambda power: keeps([budget], 10**power), *LOG_MARKUPS, steps=HALVINGS)
        ceilings = {at: tried[at][1] for at in sorted(tried, key=tried.__getitem__)}
        best = affordable(ceilings, most)
        return Frontier([best.budget], [best.stop], nothing, nothing, nothing, ceilings=ceilings)

    def _at(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        return marked_up(method, limits.stop or 0).stopping(budget=limits.budget)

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
        odds = log_odds(complete, self._positive)
        shares = specificity_shares(odds, self._is_positive, self._target)
        return float(shares.mean()) - self.tolerance

    def frontier(self, method: Method, stops: bool) -> Frontier:
        budgets = candidate_budgets(method.schema)
        runs, positive = unstopped_runs(method, self.cases, budgets), self._is_positive
        parts = all_and_each(positive.sum(), self.cases[positive].subgroups)

        def stopped(run: UnstoppedRun, distance: float | None) -> tuple[np.ndarray, np.ndarray]:
            """Each case's critical threshold and spend."""
            rule = self._rule(Limits(0, distance))
            critical = run.critical_thresholds(rule)
            lowest = min(np.quantile(critical[positive][rows], 1 - self._target) for rows in parts)
            return critical, run.spent_under(replace(rule, threshold=float(lowest) - CLEARANCE))

        tried = set(DISTANCES if stops else ())
        if stops and self.mean_budget:
            tried |= levels_spending(
                self.mean_budget,
                runs,
                spent_at=lambda run, distance: stopped(run, distance)[1],
                cases=self.cases,
                ends=(CLEARANCE, DISTANCES[0]),
            )
        distances = [None, *sorted(tried, reverse=True)]
        spent, ceilings = np.zeros((2, len(budgets), len(distances)))
        shares = np.zeros((len(self.cases), *spent.shape))
        for row, column in np.ndindex(spent.shape):
            critical, each = stopped(runs[row], distances[column])
            shares[:, row, column] = specificity_shares(critical, positive, self._target)
            spent[row, column], ceilings[row, column] = each.mean(), ceiling(each, self.cases)
        frontier = Frontier(budgets, distances, shares.mean(axis=0), spent, 0 * spent, shares)
        return self._with_ceilings(frontier, ceilings)

    def _preferred(self, frontier: Frontier, target: float) -> Limits:
        if self.dataset.schema.penalties is None:
            return frontier.cheapest(target)
        return frontier.limits(self._merits(frontier).argmax())

    def _merits(self, frontier: Frontier) -> np.ndarray:
        schema, negative = self.dataset.schema, 1 - self._positive
        if schema.penalties is None:
            return frontier.credited
        # The target fixes the missed cases, which leaves the price and the false alarms.
        penalties = schema.penalty_matrix[negative]
        per_alarm = penalties[self._positive] - penalties[negative]
        alarms = (1 - frontier.credited) * np.mean(~self._is_positive)
        return np.asarray(-frontier.spent - per_alarm * alarms)

    def _at(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        return with_threshold(method, self._rule(limits), self.threshold_cases)

    def limited_for_choice(self, method: SomeMethod, limits: Limits) -> SomeMethod:
        """With a threshold of their own, so that the cases kept for the real one sway no choice."""
        return with_threshold(method, self._rule(limits), self.cases[self._is_positive])

    def complete_threshold(self, complete: FullModel) -> float | None:
        cases = self.threshold_cases
        found = np.array([complete.probabilities(draw.values) for draw in cases.draws])
        return bounded_threshold(log_odds(found, self._positive), self._target, cases.subgroups)[0]

    @property
    def _positive(self) -> int:
        return self.dataset.schema.positive_class

    @property
    def _target(self) -> float:
        assert self.dataset.schema.sensitivity is not None
        return self.dataset.schema.sensitivity

    @property
    def _is_positive(self) -> np.ndarray:  # [cases]
        return np.asarray(self.cases.labels == self._positive)

    @cached_property
    def threshold_cases(self) -> Cases:
        return independent_positives(self.dataset.validation, self._positive)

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


def aim_for(dataset: Dataset, settings: EvaluateSettings, held_out: Cases) -> ScoreAim:
    """A sensitivity target overrules penalties, and so does a quality that the user asks for."""
    if dataset.schema.sensitivity is not None:
        return SensitivityAim(dataset, settings, held_out)
    if dataset.schema.has_penalties and settings.quality is None:
        return CostAim(dataset, settings, held_out)
    return ScoreAim(dataset, settings, held_out)
