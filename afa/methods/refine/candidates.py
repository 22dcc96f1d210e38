"""The methods that refining a table chooses among."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from afa.core.acquisition import Policy, Predictor
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.forest import Forest, fit_forest
from afa.methods.refine.gaussian import Gaussian, fit_gaussian
from afa.methods.refine.planner import PairLookahead, Planner
from afa.methods.refine.refitting import refit_predictor
from afa.methods.refine.rollouts import Rehearsal
from afa.models.backbone import Backbone
from afa.models.classifier import Classifier
from afa.models.tables.trees import Trees
from afa.models.training import Run
from afa.settings import RefineSettings

FOLDS = 4
MAX_VALIDATION_CASES = 4000
# Whose gains a planner averages: the forest's, the Gaussian's, or both.
ADVISERS = ((0,), (1,), (0, 1))
# The fixed list's lead falls with the standard error of an estimated gain.
LEAD_PER_ERROR = 20.0
CLEARLY_LESS = 0.95

Models = tuple[Forest, Gaussian]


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
    assert isinstance(classifier.explained, Trees) and isinstance(stage2.predictor, Backbone)
    importance = classifier.explained.booster.feature_importance("gain")
    covered = CoveredColumns.fit(schema, cases, importance)
    lead = 1 + LEAD_PER_ERROR / float(np.sqrt(len(cases)))

    def fit_models(part: Cases) -> Models:
        rows = covered.transform(part.values), part.labels, len(schema.classes)
        return fit_forest(covered, *rows, run.seed), fit_gaussian(covered, *rows)

    def planner_of(advisers: tuple[int, ...], models: Models) -> Planner:
        return Planner(schema, [models[index] for index in advisers], fixed_list.policy, lead)

    def farsighted_of(models: Models) -> Planner:
        return replace(planner_of((0,), models), lookahead=PairLookahead(schema, models[0]))

    # Cross-validation: it chooses the planner, and keeps labels out of the masks and opinions.
    folds = np.empty(len(cases), dtype=int)
    folds[cases.labels.argsort(kind="stable")] = np.arange(len(cases)) % FOLDS
    by_fold = [(fit_models(cases[folds != f]), cases[folds == f]) for f in np.unique(folds)]

    def rehearse(policy_of: Callable[[Models], Policy]) -> Rehearsal:
        parts = [Rehearsal.run(schema, policy_of(m), list(m), held) for m, held in by_fold]
        return Rehearsal.join(parts)

    rehearsals = [rehearse(partial(planner_of, advisers)) for advisers in ADVISERS]
    best = ADVISERS[int(np.argmin([rehearsal.loss() for rehearsal in rehearsals]))]
    rehearsals += [rehearse(lambda _: stage2.policy), rehearse(lambda _: fixed_list.policy)]

    models, validation = (
        fit_models(cases),
        dataset.validation.sample(MAX_VALIDATION_CASES, run.seed),
    )
    planner, farsighted = planner_of(best, models), farsighted_of(models)
    near, far = (Rehearsal.run(schema, p, list(models), validation) for p in (planner, farsighted))
    # Looking ahead is slow, so it is rehearsed only where it finds what the planner cannot.
    looking_ahead_pays = far.loss() < CLEARLY_LESS * near.loss()
    if looking_ahead_pays:
        rehearsals.append(rehearse(farsighted_of))
    predictor: Predictor = refit_predictor(
        stage2.predictor,
        list(models),
        Rehearsal.join(rehearsals),
        farsighted if looking_ahead_pays else planner,
        validation,
        settings.tables,
        run,
    )
    policies: list[Policy] = [planner, stage2.policy, fixed_list.policy]
    # With penalties it can also pay by spending less, which the loss does not show.
    if looking_ahead_pays or schema.penalties:
        policies.append(farsighted)
    return [*(Method(schema, policy, predictor) for policy in policies), fixed_list]
