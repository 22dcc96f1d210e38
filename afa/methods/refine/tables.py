"""The refine stage: builds candidates from stage 2, and keeps one on validation cases."""

import numpy as np
import torch

from afa.core.dataset import Cases, Dataset
from afa.core.losses import clearly_positive, log_loss
from afa.core.method import Method, decide, penalty_matrix
from afa.evaluation.comparison import finish
from afa.methods.refine.candidates import MAX_VALIDATION_CASES, candidates
from afa.models.classifier import Classifier
from afa.models.training import Run
from afa.settings import RefineSettings

# With prices, candidates are compared at every fourth budget of the curve.
BUDGET_STRIDE = 4
MARGIN_IN_STANDARD_ERRORS = 1.0


def refine(
    dataset: Dataset,
    classifier: Classifier,
    stage2: Method,
    fixed_list: Method,
    settings: RefineSettings,
    run: Run,
) -> Method:
    torch.manual_seed(run.seed)
    if dataset.schema.image:
        from afa.methods.refine.images import refine_images

        return refine_images(dataset, stage2, fixed_list, settings, run)
    methods = candidates(dataset, classifier, stage2, fixed_list, settings, run)
    if dataset.schema.penalties:
        methods = [finish(method, dataset, run.seed) for method in methods]
    cases = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)
    losses = np.stack([case_losses(method, cases) for method in methods])  # [methods, cases]
    best = int(losses.mean(axis=1).argmin())
    clear = clearly_positive(losses[0] - losses[best], MARGIN_IN_STANDARD_ERRORS)
    return methods[best if clear else 0]


def case_losses(method: Method, cases: Cases) -> np.ndarray:
    """[cases]: price plus penalty where there are penalties, else log loss over the budgets."""
    schema = method.schema
    if schema.penalties:
        trace = method.run(cases)
        decisions = decide(schema, trace.probabilities[:, -1])
        return trace.spent[:, -1] + penalty_matrix(schema)[cases.labels, decisions]
    if schema.priced:
        budgets = schema.curve_budgets[1::BUDGET_STRIDE]
        beliefs = np.stack([method.run(cases, b).probabilities[:, -1] for b in budgets], axis=1)
    else:
        beliefs = method.run(cases).padded(schema.most_steps).probabilities[:, 1:]
    return log_loss(beliefs, cases.labels).mean(axis=1)
