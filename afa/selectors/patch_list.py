"""The baseline for images: one list of patches for everyone, and a predictor refitted to it."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from afa.core.dataset import Dataset
from afa.models.backbone import last_step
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
        order, left = (
            torch.tensor(a, dtype=torch.long, device=backbone.device) for a in (listed, fits)
        )
        screened = _trials(backbone, examples, max(2, int(max_cases * SCREENED_SHARE)), order, left)
        told = [_information(before, after).sum(dim=0) for before, after, _ in screened]
        shortlist = left[torch.stack(told).sum(dim=0).topk(min(SHORTLIST, len(left))).indices]
        likelihoods = [
            after.log_softmax(dim=-1).take_along_dim(labels[:, None, None], dim=-1).sum(dim=(0, 2))
            for _, after, labels in _trials(backbone, examples, max_cases, order, shortlist)
        ]
        return singly(
            shortlist.cpu().numpy(), torch.stack(likelihoods).sum(dim=0).float().cpu().numpy()
        )

    return forward_selection(backbone.schema, gains, per_price=False)


def _trials(
    backbone: ImageBackbone, examples: ViewedCases, count: int, order: Tensor, candidates: Tensor
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """The logits after `order` [batch, 1, classes], those after each candidate, and the labels."""
    for values, labels in examples.unmoved_batches(SEARCH_BATCH, count):
        orders = order.expand(len(values), -1)
        embeddings, try_next = backbone.look_ahead(values, orders, last_step(orders))
        after = try_next(candidates.expand(len(values), 1, -1))[:, 0]
        yield backbone.head(embeddings), after, labels


def _information(before: Tensor, after: Tensor) -> Tensor:
    """How far a purchase moved the belief, in nats: logits [..., classes] → [...].

    For a calibrated predictor its mean is the mean fall in loss, without the label's noise.
    """
    old, new = before.float().log_softmax(dim=-1), after.float().log_softmax(dim=-1)
    return (new.exp() * (new - old)).sum(dim=-1)
