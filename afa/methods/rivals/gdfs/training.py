"""Training GDFS.

A selector and a classifier are trained together, one greedy step at a time, through a Concrete
relaxation of the choice. The method knows nothing of prices; the loop still holds it to the budget.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.rivals.gdfs.selector import Gdfs
from afa.methods.rivals.settings import RivalSettings
from afa.methods.rivals.torch_pair import PairTraining, TorchPair
from afa.models.scaling import NormalScores
from afa.models.training import Losses, Run, shuffled_batches, train

TEMPERATURES = np.geomspace(1.0, 0.1, 5)
EXCLUDED = 1e6


class TorchGdfs(TorchPair):
    saved_as = Gdfs

    def relaxed_loss(
        self, terms: Tensor, labels: Tensor, available: Tensor, temperature: float
    ) -> Tensor:
        """The mean loss after each soft choice. Masks grow by hard ones, without gradient."""
        mask, relaxed = self.free * available, []
        for _ in range(self.steps):
            logits = self.selector(self.masked(terms, mask))  # [cases, features]
            soft = F.gumbel_softmax(logits / temperature, tau=temperature) * available
            relaxed.append(self.masked(terms, torch.maximum(mask, soft)))
            chosen = (logits.detach() - EXCLUDED * (mask + ~available)).argmax(dim=1, keepdim=True)
            mask = mask.scatter(1, chosen, 1.0) * available
        return F.cross_entropy(self.classifier(torch.cat(relaxed)), labels.repeat(self.steps))


def train_gdfs(dataset: Dataset, settings: RivalSettings, run: Run) -> Method:
    pair = TorchGdfs(dataset.schema, NormalScores.fit(dataset.train.values), settings.width)
    training, schedule = PairTraining(pair, dataset, run), settings.gdfs
    training.pretrain("gdfs_pretraining", settings.pretraining)

    def epoch_losses(temperature: float, _: int) -> Iterator[Losses]:
        for rows in shuffled_batches(len(training.labels), schedule.batch_size):
            batch = training.terms[rows], training.labels[rows], training.available[rows]
            yield {"predictor_loss": pair.relaxed_loss(*batch, temperature)}

    best_loss, best = math.inf, pair.as_method()
    for index, temperature in enumerate(TEMPERATURES):
        losses = partial(epoch_losses, float(temperature))
        count = len(training.labels)
        train(f"gdfs_{index}", pair, schedule, training.run, count, losses, training.rollout_loss)
        if (loss := training.rollout_loss()) < best_loss:
            best_loss, best = loss, pair.as_method()
    return best
