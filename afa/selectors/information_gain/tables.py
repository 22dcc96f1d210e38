"""`refined` for tables: a selector and a pooled predictor, cross-validated, then fitted on all.

Held-out cases choose the Gaussian's scaling and gates, whose gains the selector follows, whether
the fixed list leads, whether looking ahead pays, and the pool's weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.schema import Schema
from afa.core.state import Predictor, Selector
from afa.models.classifier import Classifier
from afa.models.cross_fitting import ByFold, Candidate, CrossFitted
from afa.models.scaling import category_counts
from afa.models.tables.columns import MAX_COLUMNS, Absence, CoveredColumns, without_telling_gaps
from afa.models.tables.ensemble import Pool
from afa.models.tables.gates import Gate, GateSearch
from afa.models.tables.gaussian import Gaussian, fit_gaussian
from afa.models.tables.mixture import fit_forest
from afa.models.tables.objectives import objective_of
from afa.models.tables.trees import boost
from afa.models.training import Run
from afa.selectors.information_gain.lookahead import Lookahead
from afa.selectors.information_gain.planning import fit_lookahead
from afa.selectors.information_gain.predictor import TreeFitter, fit_network, fit_pool
from afa.selectors.information_gain.rollouts import RandomFirst, Rollouts
from afa.selectors.information_gain.selector import InformationGain
from afa.selectors.settings import RefineSettings
from afa.stopping.fitting import best_candidate

SEARCHED_COLUMNS = 600
CASES_PER_COLUMN = 100  # beyond `MAX_COLUMNS`, the columns grow with the cases
# The fixed list's lead falls with the standard error of an estimated gain.
LEAD_PER_ERROR = 20.0
REPLAN_AFTER = 0.26

MAX_HELD_OUT_CASES = 4000
CASES_TO_COMPARE, CELLS_TO_COMPARE = 1000, 15_000  # cases × classes
MOST_LISTED_CASES = 10_000
CLEARLY_LESS, A_LITTLE_LESS = 0.95, 0.99  # of a loss
NETWORK_WEIGHT, TREES_WEIGHT, MODEL_WEIGHT = 0.35, 0.35, 0.15
CASES_TO_LOOK_AHEAD = 2000
FEWEST_UPDATES, CASES_PER_UPDATE = 600, 20

# Of the Gaussian. Bending each column its own way hides what small differences between them tell,
# so the linear one does not.
Form = Literal["plain", "linear", "gated"]


class Plan(NamedTuple):
    """Which selector to make of a forest and a Gaussian."""

    used: tuple[int, ...]  # whose gains it averages
    led: bool = True  # by the fixed list


@dataclass(frozen=True)
class Structure:
    schema: Schema
    covered: CoveredColumns
    gates: list[Gate]
    fixed_list: Selector
    effort: float
    seed: int

    @staticmethod
    def find(
        schema: Schema, cases: Cases, fixed_list: Selector, absence: bool, effort: float, seed: int
    ) -> "Structure":
        telling, importance = Absence.fit(schema, cases, absence), _importance(schema, cases, seed)
        wide = CoveredColumns.fit(
            schema, cases, importance, telling, max(2, int(effort * SEARCHED_COLUMNS))
        )
        gating = GateSearch(wide.transform(cases.values), cases.labels).best()
        first = [*(g.column for g in gating.gates), *gating.responders.tolist()] if gating else []
        limit = max(2, int(effort * max(MAX_COLUMNS, min(len(cases) / CASES_PER_COLUMN, 300))))
        every = range(len(wide.columns))
        order = [*first[:2], *every[: limit // 2], *first, *every]
        covered = wide.narrowed(np.array(list(dict.fromkeys(order))[:limit]))
        gates = [replace(gate, column=i) for i, gate in enumerate(gating.gates if gating else [])]
        return Structure(schema, covered, gates, fixed_list, effort, seed)

    def in_form(self, form: Form, cases: Cases) -> "Structure":
        covered = self.covered.unbent(cases.values) if form == "linear" else self.covered
        return replace(self, covered=covered, gates=self.gates if form == "gated" else [])

    def gaussian(self, cases: Cases) -> Gaussian:
        return fit_gaussian(self.covered, cases, self.schema, self.gates)


def _importance(schema: Schema, cases: Cases, seed: int) -> np.ndarray:
    """[columns]: their gain in a few boosted trees."""
    objective = objective_of(schema)
    classes = objective.classes or 2
    sample = cases.sample(20_000 // classes, seed)
    rows, categorical = (sample.values, objective.targets(sample)), category_counts(schema) > 0
    settings: dict[str, Any] = {"learning_rate": 0.25, "num_leaves": 8, "max_bin": 31, "seed": seed}
    settings["feature_fraction"] = 0.5 if schema.width > 30 else 1.0
    booster = boost(rows, objective.classes, categorical, min(15, 3 + 60 // classes), **settings)
    return np.asarray(booster.feature_importance("gain"))


@dataclass(frozen=True)
class Models:
    """Those that plan, fitted to one set of cases."""

    structure: Structure
    members: list[Any]
    lead: float

    @staticmethod
    def fit(structure: Structure, cases: Cases) -> "Models":
        classes = len(structure.schema.classes)
        forest = fit_forest(structure.covered, cases, classes, structure.seed, structure.effort)
        lead = 1 + LEAD_PER_ERROR / float(np.sqrt(len(cases)))
        return Models(structure, [forest, structure.gaussian(cases)], lead)

    def selector(self, plan: Plan) -> InformationGain:
        """A list knows no gates, so with them it gets no lead."""
        structure, used = self.structure, [self.members[index] for index in plan.used]
        gated = any(isinstance(model, Gaussian) and model.gates for model in used)
        lead = self.lead if plan.led and not gated else 1
        schema, listed = structure.schema, structure.fixed_list
        positions = schema.numbers.positions.astype(np.float32) if schema.numbers else None
        return InformationGain(schema, used, listed, lead, None, REPLAN_AFTER, positions)


def refine(
    dataset: Dataset,
    classifier: Classifier,
    fixed_list: Candidate,
    settings: RefineSettings,
    run: Run,
) -> Candidate:
    methods = Refining(dataset, classifier, fixed_list, settings, run).candidates()
    return best_candidate(methods, dataset, run.seed)


class Refining:
    def __init__(
        self,
        dataset: Dataset,
        classifier: Classifier,
        fixed_list: Candidate,
        settings: RefineSettings,
        run: Run,
    ) -> None:
        self.schema, self.settings, self.run = dataset.schema, settings, run
        if not classifier.absence:
            dataset = without_telling_gaps(dataset, run.seed)
        self.folds = classifier.held_out(dataset)
        if len(self.folds) == 1:
            limit = int(settings.max_cases * settings.effort)
            train = dataset.train.sample(limit, run.seed)
            validation = dataset.validation.sample(limit // 3, run.seed)
            self.folds = [dataset := replace(dataset, train=train, validation=validation)]
        self.cases = dataset.development

        def find(cases: Cases, listed: Selector) -> Structure:
            absence, effort = classifier.absence, settings.effort
            return Structure.find(self.schema, cases, listed, absence, effort, run.seed)

        found = [find(fold.train, fixed_list.without(fold).selector) for fold in self.folds]
        # With cases to spare, another search would find the same.
        final = replace(found[0], fixed_list=fixed_list.selector)
        final = find(self.cases, fixed_list.selector) if len(found) > 1 else final
        form = self._best_form(found)
        self.by_fold = [
            Models.fit(structure.in_form(form, fold.train), fold.train)
            for structure, fold in zip(found, self.folds, strict=True)
        ]
        self.models = Models.fit(final.in_form(form, self.cases), self.cases)

    def candidates(self) -> list[Candidate]:
        """The first is the one to keep unless another is clearly better."""
        plan = self._best_plan()
        # With penalties a selector can also pay by spending less, which the loss does not show.
        plans = list(dict.fromkeys([Plan((0,)), plan] if self.schema.minimises_cost else [plan]))
        selectors: list[tuple[Selector, Sequence[Selector]]] = [
            (self.models.selector(p), [models.selector(p) for models in self.by_fold])
            for p in plans
        ]
        shared: list[Predictor] = []
        if ahead := self._lookahead(selectors[-1][1][0]):
            selectors = [(ahead, [ahead]), *selectors * self.schema.minimises_cost]
            shared.append(ahead.network)
        # The masks past a gate differ most from a list's, and so have to be learned.
        taught = selectors[-1 if self.models.structure.gates and not ahead else 0]
        predictor, out_of_fold = self._predictors(taught[1], shared)
        candidates = []
        for final, by_fold in selectors:
            cross_fitted = CrossFitted.of(by_fold, out_of_fold, self.folds)
            candidates.append(Candidate(self.schema, final, predictor, cross_fitted=cross_fitted))
        return candidates

    def _loss(self, selectors: Sequence[Selector], judges: Sequence[list[Any]]) -> float:
        """On held-out cases, under whichever blend of each fold's `judges` suits the purchases."""
        in_all = min(CASES_TO_COMPARE, CELLS_TO_COMPARE // len(self.schema.classes))
        most = in_all // len(self.folds)
        rollouts = Rollouts.join(
            [
                Rollouts.run(self.schema, selector, own, fold.validation.sample(most, 0))
                for selector, own, fold in zip(selectors, judges, self.folds, strict=True)
            ]
        )
        alone = np.eye(len(judges[0]), dtype=np.float32)
        blends = [alone.mean(axis=0), *(0.7 * alone + 0.1)]
        return min(float(rollouts.losses(blend).mean()) for blend in blends)

    def _loss_of(self, plan: Plan, by_fold: list[Models]) -> float:
        return self._loss([one.selector(plan) for one in by_fold], [one.members for one in by_fold])

    def _best_form(self, found: list[Structure]) -> Form:
        """By how a Gaussian does alone. The plain one stays unless another is clearly better."""

        def loss(form: Form) -> float:
            fitted = []
            for structure, fold in zip(found, self.folds, strict=True):
                formed = structure.in_form(form, fold.train)
                fitted.append(Models(formed, [formed.gaussian(fold.train)], lead=1))
            return self._loss_of(Plan((0,)), fitted)

        bars: dict[Form, float] = {"plain": 1.0}
        if found[0].covered.bends:
            bars["linear"] = A_LITTLE_LESS
        if any(structure.gates for structure in found):
            bars["gated"] = CLEARLY_LESS
        return min(bars, key=lambda form: loss(form) / bars[form]) if len(bars) > 1 else "plain"

    def _best_plan(self) -> Plan:
        loss = partial(self._loss_of, by_fold=self.by_fold)
        losses, structure = {Plan((0,)): loss(Plan((0,)))}, self.models.structure
        # Without gates, a Gaussian has nothing to add on yes/no answers and categories.
        if structure.covered.bends or structure.gates:
            losses[Plan((1,))] = loss(Plan((1,)))
            if min(losses.values()) > CLEARLY_LESS**2 * max(losses.values()):
                losses[Plan((0, 1))] = loss(Plan((0, 1)))
        best = min(losses, key=losses.__getitem__)
        unled = best._replace(led=False)
        return unled if loss(unled) < A_LITTLE_LESS * losses[best] else best

    def _lookahead(self, greedy: Selector) -> Lookahead | None:
        """Tried where gates have shown that some feature pays only later."""
        cases, models = self.folds[0].train, self.by_fold[0]
        enough = len(self.folds) == 1 and len(cases.each_once) >= CASES_TO_LOOK_AHEAD
        if not (enough and models.structure.gates):
            return None
        updates = self.settings.effort * max(FEWEST_UPDATES, len(cases) / CASES_PER_UPDATE)
        ahead = fit_lookahead(self.schema, models.structure.covered, cases, int(updates), self.run)
        judges = [[ahead.network, *models.members]]
        pays = self._loss([ahead], judges) < A_LITTLE_LESS * self._loss([greedy], judges)
        return ahead if pays else None

    def _predictors(
        self, selectors: Sequence[Selector], shared: list[Predictor]
    ) -> tuple[Pool, Pool]:
        """Fitted to the masks of each fold's selector and of the fixed list: on all the cases,
        and out of fold. `shared` are members that no validation case has fitted.
        """
        schema, effort, seed, folds = self.schema, self.settings.effort, self.run.seed, self.folds
        planned = Rollouts.run(schema, ByFold.of(selectors, folds), [], self.cases)
        listed = ByFold.of([models.structure.fixed_list for models in self.by_fold], folds)
        some = self.cases.sample(min(MOST_LISTED_CASES, len(self.cases) // 2 + 1), seed)
        others = [Rollouts.run(schema, s, [], some) for s in (listed, RandomFirst(listed, seed))]
        rollouts = Rollouts.join([planned, *others])

        fit = partial(fit_network, schedule=self.settings.tables, effort=effort, run=self.run)
        networks, trees, held_out = [], [], []
        members: list[list[Predictor]] = []
        for index, (fold, models) in enumerate(zip(folds, self.by_fold, strict=True)):
            seen = rollouts[~np.isin(rollouts.cases.ids, fold.validation.ids)]
            checked = planned[np.isin(planned.cases.ids, fold.validation.ids)][:MAX_HELD_OUT_CASES]
            covered = models.structure.covered
            networks.append(fit(f"refine_{index}", covered, seen, held_out=checked))
            trees.append(TreeFitter(covered, seen, effort, seed).stopped_on(checked))
            members.append([networks[-1], *trees[-1], *models.members, *shared])
            held_out.append(Rollouts.run(schema, selectors[index], members[-1], checked.cases))

        covered = self.models.structure.covered
        network: Predictor = Pool([*networks], [1 / len(networks)] * len(networks))
        if len(networks) == 1:
            covered = networks[0].covered
            network = fit("refine", covered, rollouts, held_out=None, start=networks[0])
        fitter = TreeFitter(covered, rollouts, effort, seed)
        final_trees = [fitter.as_long_as(earlier) for earlier in zip(*trees, strict=True)]
        final = [network, *final_trees, *self.models.members, *shared]
        defaults = [NETWORK_WEIGHT, *[TREES_WEIGHT] * len(final_trees)]
        defaults += [MODEL_WEIGHT] * (len(final) - len(defaults))
        out_of_fold = [ByFold.of(own, folds) for own in zip(*members, strict=True)]
        pooled = fit_pool(np.divide(defaults, sum(defaults)), Rollouts.join(held_out))
        return pooled(final), pooled(out_of_fold)
