"""The aim of catching a stated share of the positive cases, cheaply and with high specificity."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.thresholds import SensitivityRule, log_odds
from afa.evaluation.aims import Measured, ScoreAim
from afa.evaluation.everything import order_everything
from afa.evaluation.frontier import Frontier, Limits, candidate_budgets
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.scoring import sweeps
from afa.evaluation.sensitivity import (
    CLEARANCE,
    bounded_threshold,
    critical_thresholds,
    specificity_shares,
)
from afa.models.classifier import FullModel

WIDTHS = (None, 4.0, 3.0, 2.5, 2.0, 1.5, 1.0, 0.5)
NEVER = 1e3  # a width that no probability reaches
# Specificity at a high sensitivity moves several times as much as the AUROC does.
TOLERANCE_FACTOR = 4


class SensitivityAim(ScoreAim):
    """The limits are picked on `cases`. The threshold comes last, from cases kept for it alone."""

    name = "sensitivity"

    @property
    def tolerance(self) -> float:
        return TOLERANCE_FACTOR * self.settings.tolerance

    def wanted(self, complete: np.ndarray) -> float:
        critical = log_odds(complete, self._positive)
        return float(self._quality(critical, self.cases).mean()) - self.tolerance

    def frontier(self, method: Method, stops: bool) -> Frontier:
        budgets, widths = candidate_budgets(method.schema), list(WIDTHS if stops else WIDTHS[:1])
        runs = self._runs(method.on_validation(), self.cases, budgets)
        positive = self.cases.labels == self._positive
        scores, spent = np.zeros((2, len(budgets), len(widths)))
        for row, column in np.ndindex(scores.shape):
            (probabilities, costs, ends), width = runs[row], widths[column] or NEVER
            critical = self._critical_of(probabilities, ends, width)
            scores[row, column] = self._quality(critical, self.cases).mean()
            threshold = float(np.quantile(critical[positive], 1 - self._target)) - CLEARANCE
            rule = SensitivityRule(
                self._positive, threshold, width, budgets[row], self._early_from(width)
            )
            done = rule.reached(probabilities) | (np.arange(costs.shape[1]) >= ends[:, None])
            spent[row, column] = costs[np.arange(len(ends)), done.argmax(axis=1)].mean()
        return Frontier(budgets, widths, scores, spent, np.zeros_like(scores))

    def recommended(self, frontier: Frontier, target: float) -> Limits:
        schema, negative = self.dataset.schema, 1 - self._positive
        if schema.penalties is None:
            return frontier.cheapest(target)
        # The target fixes the missed cases, which leaves the price and the false alarms.
        per_alarm = (
            schema.penalty_matrix[negative, self._positive]
            - schema.penalty_matrix[negative, negative]
        )
        alarms = (1 - frontier.credited) * np.mean(self.cases.labels == negative)
        return frontier.limits((frontier.spent + per_alarm * alarms).argmin())

    def limited(self, method: Method, limits: Limits) -> Method:
        return self._with_threshold(method, limits, self._threshold_cases)

    def measure(self, method: Method, limits: Limits, cases: Cases) -> Measured:
        return self._run(self.limited(method, limits), method, limits, cases)

    def on_choice_cases(self, method: Method, limits: Limits) -> Measured:
        """With a threshold of their own, so that the cases kept for the real one sway no choice."""
        positives = self.cases[self.cases.labels == self._positive]
        return self._run(
            self._with_threshold(method, limits, positives), method, limits, self.cases
        )

    def _with_threshold(self, method: Method, limits: Limits, positives: Cases) -> Method:
        critical = self._critical(method, limits, positives)
        threshold, promised = bounded_threshold(critical, self._target)
        width = limits.stop or NEVER
        rule = SensitivityRule(
            self._positive,
            threshold,
            width,
            limits.budget,
            self._early_from(width),
            len(positives),
            promised,
        )
        return replace(method, price_rule=None, sensitivity_rule=rule)

    def _run(self, limited: Method, method: Method, limits: Limits, cases: Cases) -> Measured:
        runs = [sweep.last_run() for sweep in sweeps(limited, cases, [limits.budget])]
        spent = np.concatenate([run.spent[:, -1:] for run in runs])
        final = np.concatenate([run.probabilities[:, -1:] for run in runs])
        outcomes = Outcomes.of(method.schema, cases.labels, spent, final, limited.decide(final))
        return Measured(outcomes, self._quality(self._critical(method, limits, cases), cases))

    def everything(self, complete: FullModel, cases: Cases) -> Measured:
        def scores(of: Cases) -> np.ndarray:
            return log_odds(complete.probabilities(of.values), self._positive)

        threshold, _ = bounded_threshold(scores(self._threshold_cases), self._target)
        critical = scores(cases)
        decisions = np.where(critical >= threshold, self._positive, 1 - self._positive)
        outcomes = order_everything(self.dataset.schema, complete, cases)
        return Measured(
            replace(outcomes, decisions=decisions[:, None]), self._quality(critical, cases)
        )

    @property
    def _positive(self) -> int:
        return self.dataset.schema.positive_class

    @property
    def _target(self) -> float:
        assert self.dataset.schema.sensitivity is not None
        return self.dataset.schema.sensitivity

    @cached_property
    def _threshold_cases(self) -> Cases:
        """The positive validation cases; of a group only one, as the bound needs independence."""
        cases = self.dataset.validation
        cases = cases[
            np.random.default_rng(0).permutation(np.flatnonzero(cases.labels == self._positive))
        ]
        if not len(cases):
            caught = self.dataset.schema.classes[self._positive]
            raise InputError(f"no validation case is {caught!r}, so no threshold can be set for it")
        return cases if cases.groups is None else cases[np.unique(cases.groups, True)[1]]

    def _quality(self, critical: np.ndarray, cases: Cases) -> np.ndarray:
        positive = cases.labels == self._positive
        if positive.all() or not positive.any():
            raise InputError("there are too few cases of a class to aim at a sensitivity; add more")
        return specificity_shares(critical, positive, self._target)

    def _critical(self, method: Method, limits: Limits, cases: Cases) -> np.ndarray:
        ((probabilities, _, ends),) = self._runs(method, cases, [limits.budget])
        return self._critical_of(probabilities, ends, limits.stop or NEVER)

    def _critical_of(self, probabilities: np.ndarray, ends: np.ndarray, width: float) -> np.ndarray:
        odds = log_odds(probabilities, self._positive)
        return critical_thresholds(odds, ends, width, self._early_from(width))

    def _early_from(self, width: float) -> float:
        """Half the width above the log-odds of a case about which nothing is known."""
        counts = np.bincount(self.dataset.train.labels, minlength=2) + 0.5
        return float(log_odds(counts, self._positive) + width / 2)

    def _runs(self, method: Method, cases: Cases, budgets: list[float]) -> list[list[np.ndarray]]:
        """Unstopped, per budget: probabilities and spend [cases, steps + 1, …], and last steps."""
        batches = list(sweeps(replace(method, price_rule=None), cases, budgets))
        longest = max(sweep.trace.by_ask.order.shape[1] for sweep in batches)
        by_budget: list[list[tuple[np.ndarray, ...]]] = [[] for _ in budgets]
        for sweep in batches:
            trace = sweep.trace.by_ask.padded(longest)
            for parts, rows, ends in zip(by_budget, sweep.rows.T, sweep.steps.T, strict=True):
                parts.append((trace.probabilities[rows], trace.spent[rows], ends))
        return [list(map(np.concatenate, zip(*parts, strict=True))) for parts in by_budget]
