"""Which candidate becomes the saved policy, and under which limits. No test case has a say.

Candidates are compared where the policy will run: by price plus penalty, or by their quality for
the same mean spend, around the least that reaches the target. A simpler one is kept only
within a standard error of the best. That is a choice, and no claim: the verdict asks for a
significant gain on test cases.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from afa.choosing.aims import ScoreAim, aim_for, at_operating_point
from afa.choosing.frontier import Frontier, Limits
from afa.choosing.selection import BY_HAND, FIXED_LIST, STOPPED_LIST
from afa.choosing.settings import EvaluateSettings
from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases, Dataset
from afa.core.folds import rotations, training_view
from afa.core.method import Method
from afa.core.significance import clearly_positive, winner
from afa.core.step import MethodSpec
from afa.graph import METHODS
from afa.metrics.curves import Curves
from afa.metrics.scores import Outcomes
from afa.metrics.sweeps import objective_budgets, objectives, outcomes_at, sample_cases
from afa.models.classifier import FullModel
from afa.models.cross_fitting import Candidate, common_held_out
from afa.stopping.fitting import BUDGET_STRIDE, with_rounds

MARGIN = 1.0  # standard errors
# Of the operating point's spend. One point alone would be noisy, and was picked with some luck.
SPENDS_AROUND = (0.5, 0.75, 1.0, 1.25)
CASES_FOR_SPEND, LIKE_SPEND = 200, 0.75


@dataclass
class Choice:
    dataset: Dataset
    candidates: dict[str, Candidate]  # calibrated, and with their stop rules; the controls too
    complete: FullModel
    settings: EvaluateSettings
    complete_by_fold: Sequence[FullModel] = ()  # see `Classifier`
    seed: int = 0
    specs: Mapping[str, MethodSpec] = field(default_factory=lambda: METHODS)
    imposed: str | None = None  # by the user
    _outcomes: dict[tuple[str, bytes], Outcomes] = field(default_factory=dict)
    _frontiers: dict[str, Frontier] = field(default_factory=dict)
    _limited: dict[tuple[str, Limits], Method] = field(default_factory=dict)

    @cached_property
    def view(self) -> Dataset:
        return training_view(self.dataset)

    @cached_property
    def aim(self) -> ScoreAim:
        compared = [self.candidates[name] for name in (self.adaptive, FIXED_LIST, STOPPED_LIST)]
        return aim_for(self.dataset, self.settings, common_held_out(compared, self.view))

    @property
    def stop_level(self) -> float | None:
        """The user's, if any."""
        return self.settings.stop_level(self.dataset.schema)

    def candidate(self, name: str) -> Candidate:
        """With the user's stop level, if it is one that stops."""
        level = self.stop_level if self.specs[name].stops else None
        return self.candidates[name].stopping(level=level)

    @cached_property
    def validation(self) -> Cases:
        """On these every candidate is out of fold. `aim.cases` may add training cases."""
        return sample_cases(self.view.validation, self.settings.max_cases)

    # Who wins.

    @property
    def adaptive_names(self) -> list[str]:
        """The fixed list takes their place, where a user has asked for it alone."""
        specs = (self.specs[name] for name in self.candidates)
        return [spec.name for spec in specs if spec.adapts and not spec.control] or [FIXED_LIST]

    @cached_property
    def adaptive(self) -> str:
        """The best adaptive method, saved or not: the last, unless another is better.

        Only on the validation cases are all out of fold, so they are compared over every budget,
        and the challengers share the chance of leading by luck.
        """
        names = self.adaptive_names[::-1]
        losses = np.stack([self.losses(name, self.validation) for name in names])
        margin = -float(ndtri(ndtr(-MARGIN) / max(1, len(names) - 1)))
        return names[winner(losses, margin, self.validation.groups)]

    @cached_property
    def leader(self) -> str:
        """The simplest of the two lists and the adaptive method that is not behind the best."""
        if self.imposed and self.imposed not in BY_HAND:
            return self.imposed
        lists = [name for name in (FIXED_LIST, STOPPED_LIST) if self._may_be_saved(name)]
        losses = {name: self._operating_losses(name) for name in (*lists, self.adaptive)}
        best, groups = min(losses.values(), key=np.mean), self.aim.cases.groups
        return next(n for n in losses if not clearly_positive(losses[n] - best, MARGIN, groups))

    @cached_property
    def chosen(self) -> str:
        """What a ward can follow by hand was tuned on the cases that judge it, so it must lead."""
        if self.imposed:
            return self.imposed
        names = [self.leader, *(name for name in BY_HAND if self._may_be_saved(name))]
        losses = np.stack([self._operating_losses(name) for name in names])
        return names[winner(losses, MARGIN, self.aim.cases.groups)]

    # Under which limits.

    def frontier(self, name: str) -> Frontier:
        if name not in self._frontiers:
            method = self.candidate(name).out_of_fold()
            self._frontiers[name] = self.aim.frontier(method, self.specs[name].stops)
        return self._frontiers[name]

    @cached_property
    def wanted(self) -> float:
        """The user's quality, or nearly that of ordering everything."""
        cases, view = self.aim.cases, self.view
        models = self.complete_by_fold or [self.complete]
        held = rotations(view) if len(models) > 1 else [view]
        probabilities = np.empty((len(cases), len(view.schema.classes)))
        for model, rotation in zip(models, held, strict=False):
            rows = np.flatnonzero(np.isin(cases.ids, rotation.validation.ids))
            for batch in batch_slices(view.schema, len(rows)):
                probabilities[rows[batch]] = model.probabilities(cases.values[rows[batch]])
        return self.aim.wanted(probabilities)

    def target(self, name: str) -> float:
        """`wanted`; or, where that is out of the method's reach, the best that it has."""
        frontier = self.frontier(name)
        return self.wanted if frontier.reaches(self.wanted) else frontier.best - self.aim.tolerance

    def own_limits(self, name: str) -> Limits:
        """Those that it would be saved with, as far as held-out cases can tell."""
        return self.aim.recommended(self.frontier(name), self.target(name))

    def limits(self, name: str) -> Limits:
        """Those that bring the method to the chosen one's quality."""
        target = self.target(self.chosen)
        return self.for_refit(name, self.aim.recommended(self.frontier(name), target))

    def for_refit(self, name: str, limits: Limits) -> Limits:
        """The refit may need a dearer feature than its folds did, which their cap would shut out.

        Then the cap is raised until the refit spends about as much as they did.
        """
        return self._raised(limits, self.frontier(name), self.candidate(name))

    def _raised(self, limits: Limits, frontier: Frontier, candidate: Candidate) -> Limits:
        if not self.dataset.schema.priced or self.aim.mean_budget or self.aim.name == "cost":
            return limits
        final, cases = candidate.final(), self.aim.cases.sample(CASES_FOR_SPEND, 0)
        enough = LIKE_SPEND * frontier.spend_at(Limits(limits.budget, frontier.stops[0]))
        for budget in frontier.budgets[frontier.budgets.index(limits.budget) :]:
            if final.run(cases, budget, ends_only=True).spent[:, -1].mean() >= enough:
                return replace(limits, budget=budget)
        return limits

    def limited(self, name: str, limits: Limits | None = None) -> Method:
        """As it would be saved with these limits; by default with `limits(name)`."""
        key = name, limits or self.limits(name)
        if key not in self._limited:
            self._limited[key] = self.aim.limited(self.candidate(name).final(), key[1])
        return self._limited[key]

    def in_rounds(self, name: str, count: int | None) -> Method:
        """The same with another limit on rounds; None for none."""
        if count == self.view.schema.rounds:
            return self.limited(name)
        candidate = with_rounds(self.candidate(name), self.view, count, self.seed)
        frontier = self.aim.frontier(candidate.out_of_fold(), stops=True)
        limits = self.aim.recommended(frontier, self.target(self.chosen))
        return self.aim.limited(candidate.final(), self._raised(limits, frontier, candidate))

    # The evidence.

    def losses(self, name: str, cases: Cases | None = None) -> np.ndarray:
        """[cases], by default on `aim.cases`."""
        return objectives(self._objective_outcomes(name, cases or self.aim.cases))

    def curves(self) -> Curves:
        """Every candidate but the controls, on the validation cases."""
        schema = self.dataset.schema
        names = [name for name in self.candidates if not self.specs[name].control]
        if schema.minimises_cost:  # each budget is a run that no choice has needed
            budgets = schema.curve_budgets[::-BUDGET_STRIDE][::-1]
            methods = (self.candidate(name).out_of_fold() for name in names)
            found = [outcomes_at(method, self.validation, budgets) for method in methods]
        else:
            budgets = schema.curve_budgets
            found = [self._objective_outcomes(name, self.validation) for name in names]
        curves = Curves.of(dict(zip(names, found, strict=True)), budgets)
        return replace(curves, cases=len(self.validation.each_once))

    def _objective_outcomes(self, name: str, cases: Cases) -> Outcomes:
        if (key := (name, cases.ids.tobytes())) not in self._outcomes:
            method = self.candidate(name).out_of_fold()
            self._outcomes[key] = outcomes_at(method, cases, objective_budgets(method.schema))
        return self._outcomes[key]

    def _may_be_saved(self, name: str) -> bool:
        """A user who sets a stop level asks for a policy that stops at it."""
        if name not in self.candidates or (self.stop_level and not self.specs[name].stops):
            return False
        rounds, most = self.candidates[name].stop.rounds, self.dataset.schema.rounds
        return not (rounds and most and rounds.count > most)

    def _operating_losses(self, name: str) -> np.ndarray:  # [aim.cases]
        aim = self.aim
        if aim.mean_budget:  # the user has named the spend
            limits = self.own_limits(name)
            method = aim.limited_for_choice(self.candidate(name).out_of_fold(), limits)
            return -at_operating_point(method, aim.cases, aim.name).quality
        if aim.name == "cost":
            return self.losses(name)
        frontier, spends = self.frontier(name), self._operating_spend * np.array(SPENDS_AROUND)
        return np.asarray(-np.mean([frontier.shares_for(spend) for spend in spends], axis=0))

    @cached_property
    def _operating_spend(self) -> float:
        """The least mean spend at which a list or the adaptive method reaches the best target."""
        targets = {name: self.target(name) for name in (FIXED_LIST, STOPPED_LIST, self.adaptive)}
        target = max(targets.values())
        frontiers = [own for own in map(self.frontier, targets) if own.reaches(target)]
        return min(own.spend_at(self.aim.recommended(own, target)) for own in frontiers)
