"""GDFS: greedy dynamic feature selection (Covert et al., ICML 2023).

A selector and a classifier are trained together, one greedy step at a time, through a Concrete
relaxation of the choice. The method knows nothing of prices; the loop still holds it to the budget.
"""

import numpy as np
import torch
from torch import Tensor

from afa.core.dataset import Dataset
from afa.models.backbone import gumbel_like, predictor_loss, prefix_masks
from afa.models.classifier import Classifier
from afa.models.cross_fitting import Candidate
from afa.models.training import Losses, Run
from afa.selectors.information_gain.patches import GainPolicy, train_on_rollouts
from afa.selectors.rivals.learner import EXCLUDED, TorchPair, train_pair
from afa.selectors.rivals.saved import Gdfs
from afa.selectors.rivals.states import EncodedCases, States
from afa.selectors.settings import RivalSettings

TEMPERATURES = np.geomspace(1.0, 0.1, 5)
SHARPNESS = 5.0  # of the logits beside the noise, at every temperature
HARD_SHARE = 0.125

HOTTEST, COLDEST = 1.0, 0.1
SOFT_STEPS = 8


class TorchGdfs(TorchPair):
    saved_as = Gdfs
    phases = len(TEMPERATURES)

    def exploring_scores(self, terms: Tensor, mask: Tensor, costs: np.ndarray) -> np.ndarray:
        """Masks grow by draws from the selector, so that the classifier meets its other choices."""
        return SHARPNESS * self.scores(terms, mask, costs) + gumbel_like(mask.float()).numpy()

    def losses(self, states: States, cases: EncodedCases) -> Losses:
        """After one soft choice. Some states make none, so that the empty mask is learned too."""
        logits = SHARPNESS * self.selector(self.masked(states.terms, states.mask))
        noisy = (logits + gumbel_like(logits)).masked_fill(~states.on_offer, EXCLUDED)
        choosing = states.on_offer & (torch.rand(len(states.rows), 1) >= HARD_SHARE)
        soft = (noisy / float(TEMPERATURES[self.phase])).softmax(dim=1) * choosing
        losses = self.case_losses(states.terms, states.labels, states.mask + soft)
        return {"predictor_loss": losses.mean()}


def train_gdfs(dataset: Dataset, _: Classifier, settings: RivalSettings, run: Run) -> Candidate:
    return train_pair(TorchGdfs, dataset, settings, run)


def train_on_images(
    dataset: Dataset, classifier: Classifier, settings: RivalSettings, run: Run
) -> Candidate:
    """With the networks and rollouts of `refined`. The soft choice blends the patches."""
    policy = GainPolicy.untrained(dataset, classifier, fixed_list=[])
    backbone, schema = policy.backbone, dataset.schema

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
            "predictor_loss": predictor_loss(schema, logits, labels),
            "policy_loss": predictor_loss(schema, try_blend(shares), labels),
        }

    return train_on_rollouts("gdfs", policy, losses, dataset, settings.images, run)
