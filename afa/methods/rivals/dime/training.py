"""Training DIME.

A network regresses the fall in the classifier's loss that each feature brings, and the policy
buys the best gain per price.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from afa.core.acquisition import acquire
from afa.core.budgets import draw_budgets
from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.core.state import STOP, Selector, State
from afa.methods.rivals.dime.selector import Dime
from afa.methods.rivals.settings import RivalSettings
from afa.methods.rivals.torch_pair import PairTraining, TorchPair
from afa.models.scaling import NormalScores
from afa.models.training import Losses, Run, numpy_random, shuffled_batches, train

# The share of random choices in training falls in phases.
EXPLORATION = (0.2, 0.05, 0.01)
UPDATES_PER_ROLLOUT = 8


class TorchDime(TorchPair):
    saved_as = Dime

    def gains(self, inputs: Tensor, class_logits: Tensor) -> Tensor:
        """[..., features], between 0 and the class's entropy, as mutual information is."""
        entropy = -(class_logits.softmax(dim=-1) * class_logits.log_softmax(dim=-1)).sum(dim=-1)
        return torch.sigmoid(self.selector(inputs)) * entropy.detach()[..., None]

    def losses(self, terms: Tensor, labels: Tensor, start: Tensor, order: Tensor) -> Losses:
        """`start` [cases, features] is the mask before the purchases in `order` [cases, steps]."""
        bought = F.one_hot(order + 1, start.shape[1] + 1)[..., 1:]
        masks = start[:, None] + F.pad(bought.cumsum(dim=1), (0, 0, 1, 0))  # [cases, steps + 1, f]
        length = masks.shape[1]
        inputs = self.masked(terms.repeat_interleave(length, dim=0), masks.flatten(0, 1))
        inputs = inputs.unflatten(0, (-1, length))
        logits = self.classifier(inputs)
        loss = F.cross_entropy(logits.mT, labels[:, None].expand(-1, length), reduction="none")
        expected = (self.gains(inputs[:, :-1], logits[:, :-1]) * bought).sum(dim=2)
        error = (expected + loss.detach().diff(dim=1)).square() * (order != STOP)
        return {"predictor_loss": loss.mean(), "gain_loss": error.sum() / max(1, order.numel())}


@dataclass(frozen=True)
class _Exploring:
    selector: Selector
    share: float

    def score(self, state: State) -> np.ndarray:
        scores, random = self.selector.score(state), numpy_random()
        exploring = random.random((len(scores), 1)) < self.share
        return np.where(exploring, random.random(scores.shape), scores)


def train_dime(dataset: Dataset, settings: RivalSettings, run: Run) -> Method:
    schema, schedule = dataset.schema, settings.dime
    pair = TorchDime(schema, NormalScores.fit(dataset.train.values), settings.width)
    training = PairTraining(pair, dataset, run)
    training.pretrain("dime_pretraining", settings.pretraining)
    count = len(dataset.train)

    def epoch_losses(share: float, _: int) -> Iterator[Losses]:
        for part in shuffled_batches(count, UPDATES_PER_ROLLOUT * schedule.batch_size):
            selector, cases = (
                _Exploring(pair.as_method().selector, share),
                dataset.train[part.numpy()],
            )
            budgets = draw_budgets(schema, len(part), numpy_random())
            trace = acquire(schema, selector, None, cases, budgets, max_steps=pair.steps)
            for batch in shuffled_batches(len(part), schedule.batch_size):
                rows, order = part[batch], torch.tensor(trace.order)[batch]
                start = pair.free * training.available[rows]
                yield pair.losses(training.terms[rows], training.labels[rows], start, order)

    for index, share in enumerate(EXPLORATION):
        losses = partial(epoch_losses, share)
        train(f"dime_{index}", pair, schedule, training.run, count, losses, training.rollout_loss)
    return pair.as_method()
