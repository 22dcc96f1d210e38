"""What the GDFS and DIME networks have in common: two MLPs on the masked input and the mask."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.acquisition import State, acquire
from afa.core.dataset import Dataset
from afa.core.losses import log_loss
from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.methods.ranking.rankings import availability
from afa.models.backbone import Network
from afa.models.scaling import NormalScores, category_counts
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


class SelectorPair(Network):
    """A `selector` with one output per feature, and a `classifier`."""

    def __init__(self, schema: Schema, scaling: NormalScores, width: int) -> None:
        super().__init__(schema, scaling=scaling, width=width)
        self.scaling = scaling
        terms = np.maximum(category_counts(schema), 1)
        self.term_columns = np.repeat(np.arange(schema.width), terms)
        self.term_owners = torch.tensor(schema.owners[self.term_columns])
        self.free = torch.tensor(schema.price_list.free).float()
        self.steps = min(schema.most_steps, MAX_STEPS)
        inputs = len(self.term_columns) + len(schema.features)
        self.selector = _mlp(inputs, width, len(schema.features))
        self.classifier = _mlp(inputs, width, len(schema.classes))

    def encode(self, values: np.ndarray) -> Tensor:
        """Scaled values and one-hot categories, 0 where unknown: [cases, terms]."""
        columns = self.term_columns
        category = np.arange(len(columns)) - np.searchsorted(columns, columns)
        scaled = np.nan_to_num(self.scaling.transform(values))[:, columns]
        is_category = category_counts(self.schema)[columns] > 0
        return torch.tensor(np.where(is_category, values[:, columns] == category, scaled))

    def masked(self, terms: Tensor, mask: Tensor) -> Tensor:
        """`mask` [cases, features] may be soft: [cases, terms + features]."""
        one_each = len(self.term_owners) == mask.shape[1] and not self.schema.priced
        return torch.cat([terms * (mask if one_each else mask[:, self.term_owners]), mask], dim=1)

    def inputs(self, state: State) -> Tensor:
        if state.memory.get(id(self), (-1,))[0] != state.step:
            inputs = self.masked(self.encode(state.known.numpy()), state.mask.float())
            state.memory[id(self)] = state.step, inputs
        latest: Tensor = state.memory[id(self)][1]
        return latest

    def predict(self, state: State) -> Tensor:
        return F.softmax(self.classifier(self.inputs(state)), dim=1)

    def score(self, state: State) -> Tensor:
        raise NotImplementedError


class Coach:
    """The training cases in a pair's encoding, and the pretraining that both papers start with."""

    def __init__(self, pair: SelectorPair, dataset: Dataset, run: Run) -> None:
        self.pair, self.schema = pair, dataset.schema
        self.run = Run(run.seed, resume=run.resume, progress=run.progress, histories=run.histories)
        self.terms = pair.encode(dataset.train.values)
        self.labels = torch.tensor(dataset.train.labels)
        self.available = torch.tensor(availability(self.schema, dataset.train.values))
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
        exam = (*held_out, masks(len(self.held_out)))
        count = len(self.labels)
        train(
            name,
            pair.classifier,
            schedule,
            self.run,
            count,
            epoch_losses,
            lambda: float(loss(*exam)),
        )

    def rollout_loss(self) -> float:
        """Validation log loss over the steps, with hard choices in the acquisition loop."""
        trace = acquire(self.schema, self.pair, self.pair, self.held_out, max_steps=self.pair.steps)
        return float(log_loss(trace.probabilities, self.held_out.labels).mean())
