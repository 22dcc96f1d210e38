"""Discriminative mutual information estimation (Gadgil et al., ICLR 2024).

A network regresses the fall in the classifier's loss that each feature brings, and the policy
buys the best gain per price.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from afa.core.acquisition import STOP, State, acquire_batch
from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.ranking.sequences import draw_budgets
from afa.methods.rivals.selector import Coach, SelectorPair
from afa.methods.rivals.settings import RivalSettings
from afa.models.classifier import Classifier
from afa.models.scaling import NormalScores
from afa.models.training import Losses, Run, shuffled_batches, train

# The share of random choices in training falls in phases.
EXPLORATION = (0.2, 0.05, 0.01)
UPDATES_PER_ROLLOUT = 8


class Dime(SelectorPair, kind="dime"):
    def gains(self, inputs: Tensor, class_logits: Tensor) -> Tensor:
        """[..., features], between 0 and the class's entropy, as mutual information is."""
        entropy = -(class_logits.softmax(dim=-1) * class_logits.log_softmax(dim=-1)).sum(dim=-1)
        return torch.sigmoid(self.selector(inputs)) * entropy.detach()[..., None]

    def score(self, state: State) -> Tensor:
        inputs = self.inputs(state)
        return self.gains(inputs, self.classifier(inputs)) / state.costs.clamp(min=1)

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


class _Exploring:
    def __init__(self, pair: Dime, share: float) -> None:
        self.pair, self.share = pair, share

    def score(self, state: State) -> Tensor:
        scores = self.pair.score(state)
        return torch.where(torch.rand(len(scores), 1) < self.share, torch.rand_like(scores), scores)


def train_dime(dataset: Dataset, _: Classifier, settings: RivalSettings, run: Run) -> Method:
    schema, schedule = dataset.schema, settings.dime
    pair = Dime(schema, NormalScores.fit(dataset.train.values), settings.width)
    coach = Coach(pair, dataset, run)
    coach.pretrain("dime_pretraining", settings.pretraining)
    values = torch.tensor(dataset.train.values)
    policy = _Exploring(pair, 0.0)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for part in shuffled_batches(len(values), UPDATES_PER_ROLLOUT * schedule.batch_size):
            pair.eval()
            budgets = draw_budgets(schema, len(part))
            trace = acquire_batch(schema, policy, None, values[part], budgets, max_steps=pair.steps)
            pair.train()
            for batch in shuffled_batches(len(part), schedule.batch_size):
                rows, order = part[batch], torch.tensor(trace.order)[batch]
                start = pair.free * coach.available[rows]
                yield pair.losses(coach.terms[rows], coach.labels[rows], start, order)

    for index, share in enumerate(EXPLORATION):
        policy.share = share
        train(
            f"dime_{index}",
            pair,
            schedule,
            coach.run,
            len(values),
            epoch_losses,
            coach.rollout_loss,
        )
    return Method(schema, pair, pair)
