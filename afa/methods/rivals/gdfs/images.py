"""GDFS on images, with the backbone, the selector's network and the rollouts that `refined` has.

The selector's soft choice blends the patches, and the predictor's loss on that blend trains both.
"""

import torch
from torch import Tensor

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.refine.gain_policy import GainPolicy
from afa.methods.refine.patch_rollouts import train_on_rollouts
from afa.methods.rivals.settings import RivalSettings
from afa.models.classifier import Classifier
from afa.models.images.backbone import as_image_backbone, prefix_masks
from afa.models.images.batches import class_loss, gumbel_like
from afa.models.images.patches import patch_relevance
from afa.models.training import Losses, Run

HOTTEST, COLDEST = 1.0, 0.1
SHARPNESS = 5.0  # of the logits beside the noise
SOFT_STEPS = 8


def train_gdfs(
    dataset: Dataset, classifier: Classifier, settings: RivalSettings, run: Run
) -> Method:
    backbone = as_image_backbone(classifier.backbone).trainable()
    policy = GainPolicy(dataset.schema, backbone, fixed_list=[])
    policy.prior.data = patch_relevance(backbone.layout, dataset.train) / 2

    def losses(values: Tensor, order: Tensor, labels: Tensor) -> Losses:
        steps = backbone.training_steps(order)
        embeddings, try_blend = backbone.look_ahead_softly(values, order, steps)
        logits = backbone.head(embeddings)  # [cases, window, classes]
        masks = prefix_masks(order, steps[:, :SOFT_STEPS], backbone.layout.patches)
        beliefs = logits[:, :SOFT_STEPS].detach().float().softmax(dim=-1)
        scores = SHARPNESS * policy(embeddings[:, :SOFT_STEPS], beliefs, masks)
        noisy = (scores + gumbel_like(scores)).masked_fill(masks, -1e9)
        temperature = COLDEST * (HOTTEST / COLDEST) ** run.pace
        shares = torch.where(masks, 0, (noisy / temperature).softmax(dim=-1))
        return {
            "predictor_loss": class_loss(logits, labels),
            "policy_loss": class_loss(try_blend(shares), labels),
        }

    return train_on_rollouts("gdfs", policy, losses, dataset, settings.images, run)
