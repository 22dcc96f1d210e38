"""Which method becomes the saved policy, and under which limits. No test case has a say.

The simpler method is kept unless held-out cases show a gain beyond noise: the fixed list before
the stopped list, and either before an adaptive method.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases, Dataset
from afa.core.folds import rotations, training_view
from afa.core.method import Method
from afa.core.selection import clearly_positive, winner
from afa.core.step import MethodSpec
from afa.core.training_profile import TrainingProfile
from afa.evaluation.aims import CostAim, Measured, ScoreAim
from afa.evaluation.curves import Curves
from afa.evaluation.frontier import Frontier, Limits
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.results import FIXED_LIST, STOPPED_LIST
from afa.evaluation.scoring import measure, objective_budgets, objectives, sample_cases
from afa.evaluation.sensitivity_aim import SensitivityAim
from afa.evaluation.settings import EvaluateSettings
from afa.graph import CLASSIFIER, METHODS
from afa.methods.cross_fitting import common_held_out
from afa.methods.finishing import BUDGET_STRIDE, finish, with_rounds
from afa.methods.stopped_list.training import build_stopped_list
from afa.models.classifier import FullModel

FALSE_GAIN = 0.05  # the chance that noise passes for a gain, shared among the challengers
SMALLEST_SAVING = 0.05  # of the fixed list's spend: less is not worth a stop rule


def choose(
    dataset: Dataset,
    results: Mapping[str, Any],
    settings: EvaluateSettings,
    seed: int,
    specs: Mapping[str, MethodSpec] = METHODS,
    imposed: str | None = None,
) -> "Choice":
    """Give every method its calibration and stop rule, add the stopped list, and compare them.

    `results` are those of `afa.graph.run_steps`. The method that is `imposed` is saved in any case.
    """
    view, methods = training_view(dataset), {}
    for name, spec in specs.items():
        if method := results.get(name):
            finished = method if spec.finished else finish(method, view, seed, spec.stops)
            methods[name] = with_rounds(finished, view, view.schema.rounds, seed, spec.stops)
    classifier = results[CLASSIFIER.name]
    complete, by_fold = classifier.complete, classifier.complete_by_fold
    given = by_fold, seed, classifier.absence, specs, imposed
    choice = Choice(dataset, methods, complete, settings, *given)
    # Later methods build on earlier ones, so the last has the pooled predictor if any has.
    models = methods[choice.adaptive], methods[choice.adaptive_names[-1]]
    methods[STOPPED_LIST] = build_stopped_list(view, methods[FIXED_LIST], *models, seed)
    return choice


@dataclass
class Choice:
    dataset: Dataset
    methods: dict[str, Method]  # finished
    complete: FullModel
    settings: EvaluateSettings
    complete_by_fold: Sequence[FullModel] = ()  # see `Classifier`
    seed: int = 0
    absence_allowed: bool = True  # as evidence
    specs: Mapping[str, MethodSpec] = field(default_factory=lambda: METHODS)
    imposed: str | None = None  # by the user
    _outcomes: dict[tuple[str, int], Outcomes] = field(default_factory=dict)
    _frontiers: dict[str, Frontier] = field(default_factory=dict)

    @cached_property
    def aim(self) -> ScoreAim:
        schema = self.dataset.schema
        compared = [self.methods[name] for name in (self.adaptive, FIXED_LIST, STOPPED_LIST)]
        given = self.dataset, self.settings, common_held_out(compared, training_view(self.dataset))
        if schema.sensitivity is not None:
            return SensitivityAim(*given)
        by_cost = schema.has_penalties and self.settings.quality is None
        return (CostAim if by_cost else ScoreAim)(*given)

    def method(self, name: str) -> Method:
        """With the stop level of the settings, which only the fixed list goes without."""
        return self.methods[name].stopping_at(self.stop_level if self.specs[name].stops else None)

    @property
    def stop_level(self) -> float | None:
        return self.settings.stop_level(self.dataset.schema)

    @cached_property
    def validation(self) -> Cases:
        """On these every method is out of fold. `aim.cases` may add training cases."""
        return sample_cases(training_view(self.dataset).validation, self.settings.max_cases)

    def losses(self, name: str, cases: Cases | None = None) -> np.ndarray:
        """[cases], by default on `aim.cases`."""
        return objectives(self._objective_outcomes(name, cases or self.aim.cases))

    def _objective_outcomes(self, name: str, cases: Cases) -> Outcomes:
        if (key := (name, len(cases))) not in self._outcomes:
            method = self.method(name).on_validation()
            self._outcomes[key] = measure(method, cases, objective_budgets(method.schema))
        return self._outcomes[key]

    def curves(self) -> Curves:
        """Every method that could have been saved, on the validation cases."""
        schema, names = self.dataset.schema, [n for n in self.methods if not self.specs[n].control]
        budgets = schema.curve_budgets
        if schema.minimises_cost:  # each budget is a run that no choice has needed
            budgets = budgets[::-BUDGET_STRIDE][::-1]
            methods = (self.method(name).on_validation() for name in names)
            found = [measure(method, self.validation, budgets) for method in methods]
        else:
            found = [self._objective_outcomes(name, self.validation) for name in names]
        return Curves.of(dict(zip(names, found, strict=True)), budgets)

    def frontier(self, name: str) -> Frontier:
        if name not in self._frontiers:
            self._frontiers[name] = self.aim.frontier(self.method(name), self.specs[name].stops)
        return self._frontiers[name]

    @property
    def adaptive_names(self) -> list[str]:
        """The fixed list stands in, where a user has asked for it alone."""
        specs = (self.specs[name] for name in self.methods)
        return [spec.name for spec in specs if spec.adapts and not spec.control] or [FIXED_LIST]

    @cached_property
    def adaptive(self) -> str:
        """The best adaptive method, saved or not: the last, unless another is clearly better."""
        names = self.adaptive_names[::-1]
        losses = np.stack([self.losses(name, self.validation) for name in names])
        return names[winner(losses, _margin(len(names)), self.validation.groups)]

    @cached_property
    def better_list(self) -> str:
        if FIXED_LIST not in self._lists or self._stopping_saves():
            return STOPPED_LIST
        return self._better(FIXED_LIST, STOPPED_LIST, challengers=1)

    @cached_property
    def chosen(self) -> str:
        """An adaptive method has to beat both lists."""
        if self.imposed:
            return self.imposed
        beats_lists = all(self._beats(self.adaptive, name) for name in self._lists)
        return self.adaptive if beats_lists else self.better_list

    @cached_property
    def wanted(self) -> float:
        cases, view = self.aim.cases, training_view(self.dataset)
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

    def limits(self, name: str) -> Limits:
        """Those that bring the method to the chosen one's quality."""
        return self.aim.recommended(self.frontier(name), self.target(self.chosen))

    def to_save(self) -> Method:
        """The chosen method at the operating point that the report describes."""
        method = self.aim.limited(self.method(self.chosen), self.limits(self.chosen))
        dataset = self.dataset
        if not dataset.schema.columns:  # there are none to profile
            return method
        profile = TrainingProfile.of(dataset.schema, dataset.development)
        return replace(method, profile=profile, curves=self.curves())

    @property
    def _lists(self) -> list[str]:
        """Those that may be saved. A user who sets a stop level asks for a policy that stops."""
        return [STOPPED_LIST] if self.stop_level else [FIXED_LIST, STOPPED_LIST]

    def _better(self, simpler: str, other: str, challengers: int) -> str:
        losses = np.stack([self.losses(simpler), self.losses(other)])
        return (simpler, other)[winner(losses, _margin(challengers), self.aim.cases.groups)]

    def _beats(self, adaptive: str, listed: str) -> bool:
        """By the objective; or, if not worse by that, at equal spend where its curve levels off.

        `mean_score` dilutes a gain with the budgets at which every order has bought everything.
        """
        count, own = len(self.adaptive_names), self.frontier(adaptive)
        if own.scores.size == 1:
            return self._better(listed, adaptive, count) == adaptive
        if self._better(listed, adaptive, 2 * count) == adaptive:
            return True
        if self._better(adaptive, listed, 1) == listed:
            return False
        limits, _ = own.levelling_off(self.aim.tolerance)
        mix = self.frontier(listed).best_for(own.spend_at(limits))
        theirs = sum(share * self._measured(listed, at).quality for at, share in mix.items())
        gains = self._measured(adaptive, limits).quality - theirs
        return clearly_positive(gains, _margin(2 * count), self.aim.cases.groups)

    def _measured(self, name: str, limits: Limits) -> Measured:
        return self.aim.on_choice_cases(self.method(name).on_validation(), limits)

    def _stopping_saves(self) -> bool:
        """`mean_score` runs every budget to its end, and so cannot see what stopping saves."""
        stopped, fixed = self.frontier(STOPPED_LIST), self.frontier(FIXED_LIST)
        if stopped.scores.size == 1 or self._better(STOPPED_LIST, FIXED_LIST, 1) == FIXED_LIST:
            return False
        target = self.target(FIXED_LIST)
        limits = stopped.cheapest(target)
        if limits.stop is None or not stopped.reaches(target):
            return False
        enough = (1 - SMALLEST_SAVING) * self._measured(FIXED_LIST, fixed.cheapest(target)).spent
        saving = enough - self._measured(STOPPED_LIST, limits).spent
        return clearly_positive(saving, _margin(1), self.aim.cases.groups)


def _margin(challengers: int) -> float:
    """In standard errors."""
    return float(ndtri(1 - FALSE_GAIN / challengers))
