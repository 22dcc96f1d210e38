"""The baseline for images: one list of patches for everyone, and a predictor refitted to it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from afa.core.dataset import Dataset
from afa.models.classifier import Classifier
from afa.models.cross_fitting import Candidate
from afa.models.images.backbone import ImageBackbone
from afa.models.images.training import MAX_VALIDATION_CASES, Objective, ViewedCases
from afa.models.training import Run
from afa.selectors.forward_selection import Order, forward_selection, singly
from afa.selectors.lists import FixedOrder
from afa.selectors.settings import FixedListSettings

SHORTLIST = 16
SCREENED_SHARE = 1 / 24  # of the search's examples
SEARCH_BATCH = 256

# The logits of `try_each`, and the labels → a sum over the cases, for each patch that was tried.
Measure = Callable[[Tensor, Tensor], Tensor]


def train_fixed_list(
    dataset: Dataset, classifier: Classifier, settings: FixedListSettings, run: Run
) -> Candidate:
    backbone = classifier.backbone.trainable().to(run.device)
    assert isinstance(backbone, ImageBackbone)
    examples = ViewedCases(dataset.schema, dataset.train, run)
    validation = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)
    run.reseed()
    selected = select_patches(backbone.eval(), examples, backbone.sample_size(settings.max_cases))
    order = torch.tensor(selected, dtype=torch.long, device=run.device)
    objective = Objective("predictor_loss", lambda n: order.expand(n, -1), backbone.prefix_loss)
    schedule = backbone.affordable(settings.images)
    examples.train("fixed_list", backbone, objective, schedule, validation)
    return Candidate(dataset.schema, FixedOrder(order.tolist()), backbone)


@torch.no_grad()
def select_patches(backbone: ImageBackbone, examples: ViewedCases, max_cases: int) -> Order:
    """Forward selection on the predictor's loss.

    Each step screens all patches on a few examples by the information that they give, which is far
    less noisy than their loss, and measures the loss of the best on many. Views are left out:
    they keep the class, but would hide that subjects tend to lie off centre.
    """

    def gains(listed: Order, fits: np.ndarray, _: np.ndarray) -> dict[Order, float]:
        """The log likelihood after each patch, which is its gain but for a constant."""
        order = torch.tensor(listed, dtype=torch.long, device=backbone.device)

        def total(measure: Measure, patches: Tensor, cases: int) -> Tensor:  # [patches]
            sums = [
                measure(backbone.try_each(values, order.expand(len(values), -1), patches), labels)
                for values, labels in examples.unmoved_batches(SEARCH_BATCH, cases)
            ]
            return torch.stack(sums).sum(dim=0)

        left = torch.tensor(fits, device=backbone.device)
        told = total(_information, left, max(2, int(max_cases * SCREENED_SHARE)))
        shortlist = left[told.topk(min(SHORTLIST, len(left))).indices]
        likelihoods = total(_likelihood, shortlist, max_cases)
        return singly(shortlist.cpu().numpy(), likelihoods.float().cpu().numpy())

    return forward_selection(backbone.schema, gains, per_price=False)


def _information(logits: Tensor, _: Tensor) -> Tensor:
    """How far a purchase moved the belief, in nats.

    For a calibrated predictor its mean is the mean fall in loss, without the label's noise.
    """
    old, new = logits.float().log_softmax(dim=-1).tensor_split([1], dim=1)
    return (new.exp() * (new - old)).sum(dim=-1).sum(dim=0)


def _likelihood(logits: Tensor, labels: Tensor) -> Tensor:
    logs = logits[:, 1:].log_softmax(dim=-1)
    return logs.take_along_dim(labels[:, None, None], dim=-1).sum(dim=(0, 2))
