"""`refined` for tables: a selector and a pooled predictor, cross-validated, then fitted on all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.folds import rotations
from afa.core.schema import Schema
from afa.core.state import Predictor, Selector
from afa.models.classifier import Classifier
from afa.models.cross_fitting import ByFold, Candidate, CrossFitted
from afa.models.scaling import category_counts
from afa.models.tables.columns import MAX_COLUMNS, Absence, CoveredColumns, without_telling_gaps
from afa.models.tables.ensemble import CrossFittedPool, Pool
from afa.models.tables.gates import Gate, GateSearch
from afa.models.tables.gaussian import Gaussian, fit_gated, fit_gaussian
from afa.models.tables.mixture import Forest, fit_forest
from afa.models.tables.objectives import objective_of
from afa.models.tables.trees import boost
from afa.models.training import Run
from afa.selectors.information_gain.predictor import TreeFitter, fit_network, fit_pool, tree_kinds
from afa.selectors.information_gain.rollouts import RandomFirst, Rollouts
from afa.selectors.information_gain.selector import InformationGain, PairLookahead
from afa.selectors.settings import RefineSettings
from afa.stopping.fitting import best_candidate

SEARCHED_COLUMNS = 600
CASES_PER_COLUMN = 100  # beyond `MAX_COLUMNS`, the columns grow with the cases
# The fixed list's lead falls with the standard error of an estimated gain.
LEAD_PER_ERROR = 20.0
REPLAN_AFTER = 0.26

Models = tuple[Forest, Gaussian]

MAX_HELD_OUT_CASES = 4000
CASES_TO_COMPARE = 400  # from each fold
# Whose gains a selector averages: the forest's, the Gaussian's, or both.
GAIN_MODELS = ((0,), (1,), (0, 1))
CLEARLY_LESS = 0.95
NETWORK_WEIGHT, MODEL_WEIGHTS = 0.3, [0.075, 0.075]
BLENDS = np.array([[0.5, 0.5], [0.8, 0.1], [0.1, 0.8]], dtype=np.float32)


class Plan(NamedTuple):
    """Which selector to make of the models."""

    used: tuple[int, ...]  # one of `GAIN_MODELS`
    farsighted: bool = False


BY_FOREST, LOOKING_AHEAD = Plan(used=(0,)), Plan(used=(0,), farsighted=True)


@dataclass(frozen=True)
class Structure:
    schema: Schema
    covered: CoveredColumns
    gates: list[Gate]
    fixed_list: Selector
    lead: float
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
        # The gates and their two strongest responders lead, so that looking ahead covers them.
        every = range(len(wide.columns))
        order = [*first[:4], *every[: limit // 2], *first, *every]
        covered = wide.narrowed(np.array(list(dict.fromkeys(order))[:limit]))
        gates = [replace(gate, column=i) for i, gate in enumerate(gating.gates if gating else [])]
        lead = 1 + LEAD_PER_ERROR / float(np.sqrt(len(cases)))
        return Structure(schema, covered, gates, fixed_list, lead, effort, seed)

    def gaussians(self, cases: Cases) -> tuple[Gaussian, Gaussian]:
        """Without the gates, and with them."""
        scores = self.covered.transform(cases.values)
        classes, ordered = len(self.schema.classes), self.schema.task.name == "regression"
        plain = fit_gaussian(self.covered, scores, cases.labels, classes, ordered)
        return plain, fit_gated(plain, self.gates, scores, cases.labels) if self.gates else plain

    def fit(self, cases: Cases) -> Models:
        scores, classes = self.covered.transform(cases.values), len(self.schema.classes)
        repeats = len(cases) / len(cases.each_once)
        forest = fit_forest(
            self.covered, scores, cases.labels, classes, self.seed, self.effort, repeats
        )
        return forest, self.gaussians(cases)[1]

    def selector(
        self, models: Sequence[Forest | Gaussian], used: tuple[int, ...], farsighted: bool = False
    ) -> InformationGain:
        """`used` says whose gains it averages. A list knows no gates, so it then gets no lead."""
        chosen, forest = [models[index] for index in used], models[0]
        gated = self.gates and any(isinstance(model, Gaussian) for model in chosen)
        lead = 1 if gated else self.lead
        lookahead = None
        if farsighted and isinstance(forest, Forest):
            lookahead = PairLookahead(self.schema, forest)
        return InformationGain(self.schema, chosen, self.fixed_list, lead, lookahead, REPLAN_AFTER)


def _importance(schema: Schema, cases: Cases, seed: int) -> np.ndarray:
    """[columns]: their gain in a few boosted trees."""
    objective = objective_of(schema)
    sample = cases.sample(20_000 // (objective.classes or 2), seed)
    rows, categorical = (sample.values, objective.targets(sample)), category_counts(schema) > 0
    settings: dict[str, Any] = {"learning_rate": 0.25, "num_leaves": 8, "max_bin": 31, "seed": seed}
    share = 0.5 if schema.width > 30 else 1.0
    booster = boost(rows, objective.classes, categorical, 15, feature_fraction=share, **settings)
    return np.asarray(booster.feature_importance("gain"))


@dataclass(frozen=True)
class Fold:
    """Models that have not seen `cases`."""

    structure: Structure
    models: Models
    cases: Cases

    def roll_out(self, selector: Selector, most: int | None = None) -> Rollouts:
        cases = self.cases.sample(most, 0) if most else self.cases
        return Rollouts.run(self.structure.schema, selector, list(self.models), cases)

    def listed_rollouts(self) -> list[Rollouts]:
        """Along the fixed list, and along it after a few random features; half the cases each."""
        listed = self.structure.fixed_list
        selectors = listed, RandomFirst(listed, self.structure.seed)
        return [self.roll_out(selector, len(self.cases) // 2 + 1) for selector in selectors]

    def selector(self, plan: Plan) -> Selector:
        return self.structure.selector(self.models, plan.used, plan.farsighted)


def _loss(plan: Plan, folds: list[Fold], most: int = CASES_TO_COMPARE) -> float:
    """Under whichever blend of the two models suits the selector's purchases best."""
    rollouts = Rollouts.join([fold.roll_out(fold.selector(plan), most) for fold in folds])
    return min(float(rollouts.losses(blend).mean()) for blend in BLENDS)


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
        self.held = classifier.held_out(dataset)
        limit = int(settings.max_cases * settings.effort)
        if len(self.held) == 1:
            dataset = replace(
                dataset,
                train=dataset.train.sample(limit, run.seed),
                validation=dataset.validation.sample(limit // 3, run.seed),
            )
        self.cases = dataset.development
        find = partial(
            Structure.find,
            self.schema,
            absence=classifier.absence,
            effort=settings.effort,
            seed=run.seed,
        )
        every = rotations(dataset)
        found = [find(r.train, fixed_list.without(r).selector) for r in every[: len(self.held)]]
        if len(self.held) > 1:
            found.append(find(self.cases, fixed_list.selector))
        else:  # with cases to spare, another search would find the same
            found.append(replace(found[0], fixed_list=fixed_list.selector))
        if not self._gates_pay(found[:-1], every):
            found = [replace(structure, gates=[]) for structure in found]
        self.structure = found.pop()
        # The other folds only keep labels out of masks and predictions, so they share a structure.
        found += found[:1] * (len(every) - len(found))
        self.folds = [
            Fold(s, s.fit(r.train), r.validation) for s, r in zip(found, every, strict=True)
        ]
        self.models = self.structure.fit(self.cases)

    def candidates(self) -> list[Candidate]:
        """The first is the one to keep unless another is clearly better."""
        losses = {plan: _loss(plan, self.folds) for plan in map(Plan, GAIN_MODELS)}
        best = min(losses, key=losses.__getitem__)
        # Looking ahead is slow, so it is a candidate only where it finds what the selector cannot;
        # or with penalties, where it can also pay by spending less, which the loss does not show.
        roughly = partial(_loss, folds=self.folds[:1], most=CASES_TO_COMPARE // 3)
        promising = roughly(LOOKING_AHEAD) < CLEARLY_LESS * roughly(BY_FOREST)
        pays = promising and _loss(LOOKING_AHEAD, self.folds) < CLEARLY_LESS * losses[best]
        plans = [best, LOOKING_AHEAD] if pays else [best]
        if self.schema.minimises_cost:
            plans = list(dict.fromkeys([BY_FOREST, best, LOOKING_AHEAD]))
        predictor, cross_fitted = self._predictors(plans[-1 if pays else 0])
        candidates = []
        for plan in plans:
            by_fold = [fold.selector(plan) for fold in self.folds[: len(self.held)]]
            judged = CrossFitted.of(by_fold, cross_fitted, self.held)
            selector = self.structure.selector(self.models, plan.used, plan.farsighted)
            candidates.append(Candidate(self.schema, selector, predictor, cross_fitted=judged))
        return candidates

    def _gates_pay(self, structures: list[Structure], every: list[Dataset]) -> bool:
        """Whether Gaussian classes predict held-out cases clearly better with the gates."""
        if not any(structure.gates for structure in structures):
            return False
        losses = np.zeros(2)
        for structure, rotation in zip(structures, every, strict=False):
            cases = rotation.validation.sample(CASES_TO_COMPARE, 0)
            for index, model in enumerate(structure.gaussians(rotation.train)):
                own = structure if index else replace(structure, gates=[])
                selector = own.selector([model], (0,))
                rollouts = Rollouts.run(self.schema, selector, [model], cases)
                losses[index] += rollouts.losses(np.ones(1)).sum()
        return bool(losses[1] < CLEARLY_LESS * losses[0])

    def _predictors(self, plan: Plan) -> tuple[Pool, CrossFittedPool]:
        """Fitted to the masks of the selector and of the fixed list."""
        schema, effort, seed = self.schema, self.settings.effort, self.run.seed
        planned = [fold.roll_out(fold.selector(plan)) for fold in self.folds]
        by_fold = [
            Rollouts.join([own, *fold.listed_rollouts()])
            for own, fold in zip(planned, self.folds, strict=True)
        ]
        fit = partial(fit_network, schedule=self.settings.tables, effort=effort, run=self.run)
        networks, trees, held_out = [], [], []
        members: list[list[Predictor]] = []
        for index, fold in enumerate(self.folds[: len(self.held)]):
            rollouts = Rollouts.join(by_fold[:index] + by_fold[index + 1 :])
            covered, checked = fold.structure.covered, planned[index][:MAX_HELD_OUT_CASES]
            networks.append(fit(f"refine_{index}", covered, rollouts, held_out=checked))
            fitter = TreeFitter(covered, list(fold.models), rollouts, effort, seed)
            trees.append(fitter.stopped_on(checked))
            members.append([networks[-1], *trees[-1], *fold.models])
            held_out.append(Rollouts.run(schema, fold.selector(plan), members[-1], checked.cases))

        rollouts, covered = Rollouts.join(by_fold), self.structure.covered
        fitter = TreeFitter(covered, list(self.models), rollouts, effort, seed)
        network: Predictor = Pool([*networks], [1 / len(networks)] * len(networks))
        if len(networks) == 1:
            network = fit("refine", covered, rollouts, held_out=None, start=networks[0])
        by_kind = enumerate(zip(*trees, strict=True))
        final_trees = [fitter.as_long_as(kind, list(earlier)) for kind, earlier in by_kind]
        final: list[Predictor] = [network, *final_trees, *self.models]
        out_of_fold = [ByFold.of(own, self.held) for own in zip(*members, strict=True)]
        kinds = tree_kinds(schema)
        defaults = np.array([NETWORK_WEIGHT, *(kind.weight for kind in kinds), *MODEL_WEIGHTS])
        weights = (defaults / defaults.sum()).tolist()
        return fit_pool(final, out_of_fold, weights, Rollouts.join(held_out))
