"""The two MLPs of `pair`, for training, and the pretraining that both papers start with."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.acquisition import acquire
from afa.core.dataset import Dataset
from afa.core.losses import log_loss
from afa.core.method import Method
from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.methods.rivals.pair import NetworkPair, PairEncoding
from afa.models.backbone import weights_of
from afa.models.scaling import NormalScores
from afa.models.training import Losses, Run, shuffled_batches, train

DROPOUT = 0.3
MAX_STEPS = 35
MAX_VALIDATION_CASES = 2000


def _mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    hidden = [
        layer
        for size in (inputs, width)
        for layer in (nn.Linear(size, width), nn.ReLU(), nn.Dropout(DROPOUT))
    ]
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


class TorchPair(nn.Module):
    saved_as: type[NetworkPair]

    def __init__(self, schema: Schema, scaling: NormalScores, width: int) -> None:
        super().__init__()
        self.schema, self.config = schema, {"scaling": scaling, "width": width}
        self.encoding = PairEncoding(schema, scaling)
        self.term_owners = torch.tensor(self.encoding.owners)
        self.free = torch.tensor(schema.price_list.free).float()
        self.steps = min(schema.most_steps, MAX_STEPS)
        inputs = len(self.term_owners) + len(schema.features)
        self.selector = _mlp(inputs, width, len(schema.features))
        self.classifier = _mlp(inputs, width, len(schema.classes))

    def as_method(self) -> Method:
        pair = self.saved_as(self.schema, self.config, weights_of(self))
        return Method(self.schema, pair, pair)

    def encode(self, values: np.ndarray) -> Tensor:  # [cases, terms]
        return torch.tensor(self.encoding.terms(values))

    def masked(self, terms: Tensor, mask: Tensor) -> Tensor:
        """`mask` [cases, features] may be soft: [cases, terms + features]."""
        one_each = len(self.term_owners) == mask.shape[1] and not self.schema.priced
        return torch.cat([terms * (mask if one_each else mask[:, self.term_owners]), mask], dim=1)


class PairTraining:
    """The training cases in a pair's encoding."""

    def __init__(self, pair: TorchPair, dataset: Dataset, run: Run) -> None:
        self.pair, self.schema = pair, dataset.schema
        self.run = Run(run.seed, resume=run.resume, progress=run.progress, histories=run.histories)
        self.terms = pair.encode(dataset.train.values)
        self.labels = torch.tensor(dataset.train.labels)
        self.available = torch.tensor(self.schema.layout.available(dataset.train.values))
        self.held_out = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)

    def pretrain(self, name: str, schedule: Schedule) -> None:
        """Fit the classifier on masks of uniformly random size."""
        pair = self.pair

        def loss(terms: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
            return F.cross_entropy(pair.classifier(pair.masked(terms, mask)), labels)

        def masks(count: int) -> Tensor:
            return (torch.rand(count, len(pair.free)) > torch.rand(count, 1)).float().max(pair.free)

        def epoch_losses(_: int) -> Iterator[Losses]:
            for rows in shuffled_batches(len(self.labels), schedule.batch_size):
                mask = masks(len(rows)) * self.available[rows]
                yield {"predictor_loss": loss(self.terms[rows], self.labels[rows], mask)}

        held_out = pair.encode(self.held_out.values), torch.tensor(self.held_out.labels)
        checked = (*held_out, masks(len(self.held_out)))
        count = len(self.labels)
        train(
            name,
            pair.classifier,
            schedule,
            self.run,
            count,
            epoch_losses,
            lambda: float(loss(*checked)),
        )

    def rollout_loss(self) -> float:
        """Validation log loss over the steps, with hard choices in the acquisition loop."""
        method = self.pair.as_method()
        parts = self.schema, method.selector, method.predictor
        trace = acquire(*parts, self.held_out, max_steps=self.pair.steps)
        return float(log_loss(trace.probabilities, self.held_out.labels).mean())
