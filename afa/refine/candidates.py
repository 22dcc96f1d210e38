"""The methods that refining a table chooses among."""

from dataclasses import replace

import numpy as np

from afa.acquisition import Policy, Predictor
from afa.classifier import Classifier
from afa.dataset import Cases, Dataset
from afa.method import Method
from afa.networks.backbone import Backbone
from afa.predictors.trees import Trees
from afa.refine.columns import CoveredColumns
from afa.refine.forest import Forest, fit_forest
from afa.refine.gaussian import Gaussian, fit_gaussian
from afa.refine.planner import PairLookahead, Planner
from afa.refine.refitting import refit_predictor
from afa.refine.rehearsals import Rehearsal
from afa.settings import RefineSettings
from afa.training import Run

FOLDS = 4
MAX_VALIDATION_CASES = 4000
# Whose gains a planner averages: the forest's, the Gaussian's, or both.
ADVISERS = ((0,), (1,), (0, 1))
# The fixed list's lead falls with the standard error of an estimated gain.
LEAD_PER_ERROR = 6.0


def candidates(
    dataset: Dataset,
    classifier: Classifier,
    stage2: Method,
    fixed_list: Method,
    settings: RefineSettings,
    run: Run,
) -> dict[str, Method]:
    """By name; the first is the one to keep unless another is clearly better."""
    schema = dataset.schema
    cases = dataset.train.sample(settings.max_cases, run.seed)
    assert isinstance(classifier.explained, Trees) and isinstance(stage2.predictor, Backbone)
    importance = classifier.explained.booster.feature_importance("gain")
    covered = CoveredColumns.fit(schema, cases, importance)
    lead = 1 + LEAD_PER_ERROR / float(np.sqrt(len(cases)))

    def fit_models(part: Cases) -> list[Forest | Gaussian]:
        rows = covered.transform(part.values), part.labels, len(schema.classes)
        return [fit_forest(covered, *rows, run.seed), fit_gaussian(covered, *rows)]

    def planners(models: list[Forest | Gaussian]) -> list[Planner]:
        return [Planner(schema, [models[i] for i in w], fixed_list.policy, lead) for w in ADVISERS]

    # Cross-validation: it chooses the planner, and keeps labels out of the masks and opinions.
    folds = np.empty(len(cases), dtype=int)
    folds[cases.labels.argsort(kind="stable")] = np.arange(len(cases)) % FOLDS
    by_fold = []
    for fold in np.unique(folds):
        models, held = fit_models(cases[folds != fold]), cases[folds == fold]
        policies: list[Policy] = [*planners(models), stage2.policy, fixed_list.policy]
        by_fold.append([Rehearsal.run(schema, p, list(models), held) for p in policies])
    rehearsals = [Rehearsal.join(list(parts)) for parts in zip(*by_fold, strict=True)]
    best = int(np.argmin([rehearsal.loss() for rehearsal in rehearsals[: len(ADVISERS)]]))

    models = fit_models(cases)
    planner, forest = planners(models)[best], models[0]
    assert isinstance(forest, Forest)
    predictor: Predictor = refit_predictor(
        stage2.predictor,
        list(models),
        Rehearsal.join(rehearsals),
        planner,
        dataset.validation.sample(MAX_VALIDATION_CASES, run.seed),
        settings.tables,
        run,
    )
    farsighted = replace(planner, models=[forest], lookahead=PairLookahead(schema, forest))
    return {
        "planner": Method(schema, planner, predictor),
        "lookahead": Method(schema, farsighted, predictor),
        "stage2_refitted": Method(schema, stage2.policy, predictor),
        "fixed_list_refitted": Method(schema, fixed_list.policy, predictor),
        "fixed_list": fixed_list,
    }
