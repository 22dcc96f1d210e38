"""afa's own learner on images.

The policy rolls out, with a little noise, and the predictor is refitted on those masks. At a few
steps of each rollout several other patches are tried as well, and the policy learns to want them in
proportion to how far they turned out to move the belief.
"""

from functools import partial

import torch
from torch import Tensor

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.orders import FixedOrder
from afa.methods.refine.gain_policy import GainPolicy
from afa.methods.refine.patch_rollouts import train_on_rollouts
from afa.methods.refine.settings import RefineSettings
from afa.models.classifier import Classifier
from afa.models.images.backbone import as_image_backbone, prefix_masks
from afa.models.images.batches import class_loss, gumbel_like
from afa.models.images.patches import patch_relevance
from afa.models.training import Losses, Run

CANDIDATE_NOISE = 0.5
TRIED_STEPS, CANDIDATES = 3, 12
ENTROPY_FLOOR = 0.3


def refine(
    dataset: Dataset, classifier: Classifier, fixed_list: Method, settings: RefineSettings, run: Run
) -> Method:
    """It starts from the predictor that the fixed list started from, so any lead is adapting's."""
    assert isinstance(fixed_list.selector, FixedOrder)
    backbone = as_image_backbone(classifier.backbone).trainable()
    policy = GainPolicy(dataset.schema, backbone, fixed_list.selector.order)
    policy.prior.data = patch_relevance(backbone.layout, dataset.train) / 2
    losses = partial(_losses, policy)
    return train_on_rollouts("refine", policy, losses, dataset, settings.images, run)


def _losses(policy: GainPolicy, values: Tensor, order: Tensor, labels: Tensor) -> Losses:
    backbone = policy.backbone
    steps, learned = backbone.rollout_steps(order, TRIED_STEPS)
    embeddings, try_next = backbone.look_ahead(values, order, steps)
    logits = backbone.head(embeddings)  # [cases, window, classes]

    tried = steps[:, :TRIED_STEPS]
    before = logits[:, :TRIED_STEPS].detach().float()
    masks = prefix_masks(order, tried, backbone.layout.patches)
    scores = policy(embeddings[:, :TRIED_STEPS], before.softmax(dim=-1), masks)
    wishes = scores.detach() + policy.bonus(masks) + CANDIDATE_NOISE * gumbel_like(scores)
    wishes = wishes.masked_fill(masks, -1e9)
    candidates = wishes.topk(min(CANDIDATES, masks.shape[-1])).indices  # [cases, tried, count]

    gains = _gains(before[:, :, None], try_next(candidates))
    # Sure cases still count, or the policy would learn little about its late steps.
    entropy = torch.special.entr(before.softmax(dim=-1)).sum(dim=-1, keepdim=True)
    repeated = masks.gather(2, candidates)  # only when fewer patches are left than are tried
    weights = (gains / (entropy + ENTROPY_FLOOR)).masked_fill(repeated, 0)
    log_shares = scores.gather(2, candidates).masked_fill(repeated, -1e9).log_softmax(dim=-1)
    return {
        "predictor_loss": class_loss(logits[:, learned], labels),
        "policy_loss": -(weights * log_shares).sum(dim=-1).mean(),
    }


def _gains(before: Tensor, after: Tensor) -> Tensor:
    """The fall in Brier score that the predictor itself expects: logits [..., classes] → [...].

    It lacks the label's noise, and unlike a gain in nats it is bounded for unfamiliar patches.
    """
    return 2 * (after.float().softmax(dim=-1) - before.softmax(dim=-1)).square().sum(dim=-1)
