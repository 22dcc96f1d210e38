"""Refining for tables: a planner and a pooled predictor, and the choice among selectors."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.folds import folds
from afa.core.method import CrossFitted, Method
from afa.core.state import Selector
from afa.methods.finishing import best_candidate
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.forest import Forest
from afa.methods.refine.gaussian import Gaussian
from afa.methods.refine.mixture_fitting import fit_forest, fit_gaussian
from afa.methods.refine.planner import PairLookahead, Planner
from afa.methods.refine.refitting import refit_predictor
from afa.methods.refine.rollouts import Rollouts
from afa.methods.refine.settings import RefineSettings
from afa.models.classifier import Classifier
from afa.models.masked_network import MaskedNetwork
from afa.models.tables.trees import Trees
from afa.models.training import Run

FOLDS = 4
MAX_VALIDATION_CASES = 4000
# Whose gains a planner averages: the forest's, the Gaussian's, or both.
GAIN_MODELS = ((0,), (1,), (0, 1))
# The fixed list's lead falls with the standard error of an estimated gain.
LEAD_PER_ERROR = 20.0
CLEARLY_LESS = 0.95

Models = tuple[Forest, Gaussian]


def refine(
    dataset: Dataset,
    classifier: Classifier,
    stage2: Method,
    fixed_list: Method,
    settings: RefineSettings,
    run: Run,
) -> Method:
    methods = candidates(dataset, classifier, stage2, fixed_list, settings, run)
    return best_candidate(methods, dataset, run.seed)


def candidates(
    dataset: Dataset,
    classifier: Classifier,
    stage2: Method,
    fixed_list: Method,
    settings: RefineSettings,
    run: Run,
) -> list[Method]:
    """The first is the one to keep unless another is clearly better."""
    schema = dataset.schema
    cases = dataset.train.sample(settings.max_cases, run.seed)
    assert isinstance(classifier.explained, Trees) and isinstance(stage2.predictor, MaskedNetwork)
    importance = classifier.explained.booster.feature_importance("gain")
    covered = CoveredColumns.fit(schema, cases, importance)
    lead = 1 + LEAD_PER_ERROR / float(np.sqrt(len(cases)))

    def fit_models(part: Cases) -> Models:
        rows = covered.transform(part.values), part.labels, len(schema.classes)
        return fit_forest(covered, *rows, run.seed), fit_gaussian(covered, *rows)

    def planner_of(used: tuple[int, ...], models: Models) -> Planner:
        return Planner(schema, [models[index] for index in used], fixed_list.selector, lead)

    def farsighted_of(models: Models) -> Planner:
        return replace(planner_of((0,), models), lookahead=PairLookahead(schema, models[0]))

    # Cross-validation: it chooses the planner, and keeps labels out of the masks and predictions.
    fold = folds(cases, FOLDS)
    by_fold = [(fit_models(cases[fold != f]), cases[fold == f]) for f in np.unique(fold)]

    def roll_out(selector_of: Callable[[Models], Selector]) -> Rollouts:
        parts = [Rollouts.run(schema, selector_of(m), list(m), held) for m, held in by_fold]
        return Rollouts.join(parts)

    rollouts = [roll_out(partial(planner_of, used)) for used in GAIN_MODELS]
    best = GAIN_MODELS[int(np.argmin([rollouts.loss() for rollouts in rollouts]))]
    rollouts += [roll_out(lambda _: stage2.selector), roll_out(lambda _: fixed_list.selector)]

    models, validation = (
        fit_models(cases),
        dataset.validation.sample(MAX_VALIDATION_CASES, run.seed),
    )
    planner, farsighted = planner_of(best, models), farsighted_of(models)
    near, far = (Rollouts.run(schema, p, list(models), validation) for p in (planner, farsighted))
    # Looking ahead is slow, so it is rolled out only where it finds what the planner cannot.
    looking_ahead_pays = far.loss() < CLEARLY_LESS * near.loss()
    if looking_ahead_pays:
        rollouts.append(roll_out(farsighted_of))
    predictor, cross_fitted = refit_predictor(
        stage2.predictor,
        list(models),
        Rollouts.join(rollouts),
        farsighted if looking_ahead_pays else planner,
        validation,
        settings.tables,
        run,
    )
    selectors: list[Selector] = [planner, stage2.selector]
    # With penalties it can also pay by spending less, which the loss does not show.
    if looking_ahead_pays or schema.minimises_cost:
        selectors.append(farsighted)
    return [
        Method(schema, one, predictor, cross_fitted=CrossFitted(one, cross_fitted))
        for one in selectors
    ]
