"""Training GDFS.

A selector and a classifier are trained together, one greedy step at a time, through a Concrete
relaxation of the choice. The method knows nothing of prices; the loop still holds it to the budget.
"""

import numpy as np
import torch
from torch import Tensor

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.rivals.gdfs.selector import Gdfs
from afa.methods.rivals.settings import RivalSettings
from afa.methods.rivals.states import EncodedCases, States
from afa.methods.rivals.torch_pair import TorchPair
from afa.methods.rivals.training import train_pair
from afa.models.training import Losses, Run

TEMPERATURES = np.geomspace(1.0, 0.1, 5)
SHARPNESS = 5.0  # of the logits beside the noise, at every temperature
EXCLUDED = -1e4
HARD_SHARE = 0.125


class TorchGdfs(TorchPair):
    saved_as = Gdfs
    phases = len(TEMPERATURES)

    def exploring_scores(self, terms: Tensor, mask: Tensor, costs: np.ndarray) -> np.ndarray:
        """Masks grow by draws from the selector, so that the classifier meets its other choices."""
        return SHARPNESS * self.scores(terms, mask, costs) + _gumbel(mask.shape).numpy()

    def losses(self, states: States, cases: EncodedCases) -> Losses:
        """After one soft choice. Some states make none, so that the empty mask is learned too."""
        logits = SHARPNESS * self.selector(self.masked(states.terms, states.mask))
        noisy = (logits + _gumbel(logits.shape)).masked_fill(~states.on_offer, EXCLUDED)
        choosing = states.on_offer & (torch.rand(len(states), 1) >= HARD_SHARE)
        soft = (noisy / float(TEMPERATURES[self.phase])).softmax(dim=1) * choosing
        losses = self.case_losses(states.terms, states.labels, states.mask + soft)
        return {"predictor_loss": losses.mean()}


def _gumbel(shape: torch.Size) -> Tensor:
    return -(-torch.rand(shape).clamp_(min=1e-9).log_()).log_()


def train_gdfs(dataset: Dataset, _: None, settings: RivalSettings, run: Run) -> Method:
    return train_pair(TorchGdfs, dataset, settings, run)
