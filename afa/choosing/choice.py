"""Which candidate becomes the saved policy, and under which limits. No test case has a say.

The simpler method is kept unless held-out cases show a gain beyond noise: the fixed list before
the stopped list, and either before an adaptive method. What is derived from that leader for use by
hand (a panel, a two-step list, a flowchart) replaces it where it costs less.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from afa.choosing.aims import CostAim, ScoreAim, SensitivityAim, at_operating_point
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
from afa.metrics.scores import Measured, Outcomes
from afa.metrics.sweeps import objective_budgets, objectives, outcomes_at, sample_cases
from afa.models.classifier import FullModel
from afa.models.cross_fitting import Candidate, common_held_out
from afa.stopping.fitting import BUDGET_STRIDE

FALSE_GAIN = 0.05  # the chance that noise passes for a gain, shared among the challengers
SMALLEST_SAVING = 0.05  # of the spend: less is no reason to change method
BY_HAND_MARGIN = 1.0  # standard errors, as these were tuned on the cases that judge them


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
    _outcomes: dict[tuple[str, int], Outcomes] = field(default_factory=dict)
    _frontiers: dict[str, Frontier] = field(default_factory=dict)
    _limited: dict[tuple[str, Limits], Method] = field(default_factory=dict)

    @cached_property
    def aim(self) -> ScoreAim:
        schema, aim = self.dataset.schema, ScoreAim
        if schema.sensitivity is not None:
            aim = SensitivityAim
        elif schema.has_penalties and self.settings.quality is None:
            aim = CostAim
        compared = [self.candidates[name] for name in (self.adaptive, FIXED_LIST, STOPPED_LIST)]
        held_out = common_held_out(compared, training_view(self.dataset))
        return aim(self.dataset, self.settings, held_out)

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
        return sample_cases(training_view(self.dataset).validation, self.settings.max_cases)

    # Who wins.

    @property
    def adaptive_names(self) -> list[str]:
        """The fixed list takes their place, where a user has asked for it alone."""
        specs = (self.specs[name] for name in self.candidates)
        return [spec.name for spec in specs if spec.adapts and not spec.control] or [FIXED_LIST]

    @cached_property
    def adaptive(self) -> str:
        """The best adaptive method, saved or not: the last, unless another is clearly better."""
        names = self.adaptive_names[::-1]
        losses = np.stack([self.losses(name, self.validation) for name in names])
        return names[winner(losses, _margin(len(names)), self.validation.groups)]

    @cached_property
    def leader(self) -> str:
        """Of the trained methods and the stopped list. An adaptive one has to beat both lists."""
        if self.imposed and self.imposed not in BY_HAND:
            return self.imposed
        lists = [name for name in (FIXED_LIST, STOPPED_LIST) if self._may_be_saved(name)]
        if all(self._beats(self.adaptive, name) for name in lists):
            return self.adaptive
        if FIXED_LIST not in lists or self._saves(STOPPED_LIST, than=FIXED_LIST):
            return STOPPED_LIST
        return self._better(FIXED_LIST, STOPPED_LIST, challengers=1)

    @cached_property
    def chosen(self) -> str:
        if self.imposed:
            return self.imposed
        names = [name for name in BY_HAND if self._may_be_saved(name)]
        if self.aim.name != "cost":
            cheaper = [name for name in names if self._saves(name, than=self.leader)]
            return min(cheaper, key=self._spend, default=self.leader)
        names.insert(0, self.leader)
        losses = np.stack([self.losses(name) for name in names])
        return names[winner(losses, BY_HAND_MARGIN, self.aim.cases.groups)]

    # Under which limits.

    def frontier(self, name: str) -> Frontier:
        if name not in self._frontiers:
            method = self.candidate(name).out_of_fold()
            self._frontiers[name] = self.aim.frontier(method, self.specs[name].stops)
        return self._frontiers[name]

    @cached_property
    def wanted(self) -> float:
        """The user's quality, or nearly that of ordering everything."""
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

    def limited(self, name: str, limits: Limits | None = None) -> Method:
        """As it would be saved with these limits; by default with `limits(name)`."""
        key = name, limits or self.limits(name)
        if key not in self._limited:
            self._limited[key] = self.aim.limited(self.candidate(name).final(), key[1])
        return self._limited[key]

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
        if (key := (name, len(cases))) not in self._outcomes:
            method = self.candidate(name).out_of_fold()
            self._outcomes[key] = outcomes_at(method, cases, objective_budgets(method.schema))
        return self._outcomes[key]

    def _may_be_saved(self, name: str) -> bool:
        """A user who sets a stop level asks for a policy that stops at it."""
        if name not in self.candidates or (self.stop_level and not self.specs[name].stops):
            return False
        rounds, most = self.candidates[name].stop.rounds, self.dataset.schema.rounds
        return not (rounds and most and rounds.count > most)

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

    def _saves(self, name: str, than: str) -> bool:
        """Whether it is no worse by the objective, and clearly cheaper at the other's quality.

        `mean_score` runs every budget to its end, and so cannot see what stopping saves.
        """
        if self.aim.name == "cost" or self._better(name, than, 1) == than:
            return False
        own, other, target = self.frontier(name), self.frontier(than), self.target(than)
        limits = own.cheapest(target)
        if not own.reaches(target) or (name == STOPPED_LIST and limits.stop is None):
            return False
        enough = (1 - SMALLEST_SAVING) * self._measured(than, other.cheapest(target)).spent
        saving = enough - self._measured(name, limits).spent
        return clearly_positive(saving, _margin(1), self.aim.cases.groups)

    def _spend(self, name: str) -> float:
        """At the leader's quality."""
        frontier = self.frontier(name)
        return frontier.spend_at(frontier.cheapest(self.target(self.leader)))

    def _measured(self, name: str, limits: Limits) -> Measured:
        method = self.aim.limited_for_choice(self.candidate(name).out_of_fold(), limits)
        return at_operating_point(method, self.aim.cases, self.aim.name)


def _margin(challengers: int) -> float:
    """In standard errors."""
    return float(ndtri(1 - FALSE_GAIN / challengers))
