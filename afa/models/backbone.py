"""A masked network in training: a trunk that embeds what was bought, and a classifying head."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.core.state import STOP
from afa.core.tasks import SQUARED_ERROR_WEIGHT, Numbers
from afa.models.masked_network import Array, Layers, MaskedNetwork, Weights


class TorchLayers(nn.Module, Layers):
    """A network's own modules, by their names."""

    def linear(self, name: str, inputs: Array) -> Array:
        return self.get_submodule(name)(inputs)

    layer_norm = embedding = linear  # type: ignore[assignment]

    def relu(self, inputs: Array) -> Array:
        return inputs.relu()

    def stack(self, arrays: list[Array], axis: int) -> Array:
        return torch.stack(arrays, axis)

    def attend(self, query: Array, key: Array, value: Array, visible: Array) -> Array:
        return F.scaled_dot_product_attention(query, key, value, visible)


class Backbone(nn.Module):
    """`values` [cases, values] may hold anything where a case has not bought: it is never read."""

    schema: Schema
    opening_cases: ClassVar[int]  # how many cases the search for an opening can afford
    may_shorten_opening: ClassVar[bool]
    embedding_size: int
    head: nn.Module  # [..., embedding] → [..., classes] logits

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def runnable(self) -> MaskedNetwork:
        """As the acquisition loop runs it, and as it is saved."""
        raise NotImplementedError

    def affordable(self, schedule: Schedule) -> Schedule:
        """`schedule`, or less of it for a network whose passes are dear."""
        return schedule

    def sample_size(self, usual: int) -> int:
        """Likewise, for the cases that a search or a check rolls out."""
        return usual

    def embed_prefixes(self, values: Tensor, order: Tensor, steps: Tensor | None = None) -> Tensor:
        """Embed each case as it stood after 0, 1, … of the purchases in `order` [cases, length].

        `order` is padded with STOP. Returns [cases, length + 1, embedding], or, given `steps`
        [cases, window], those prefixes alone: [cases, window, embedding].
        """
        raise NotImplementedError

    def try_each(self, values: Tensor, order: Tensor, candidates: Tensor) -> Tensor:
        """After `order`, then with each of `candidates` [count]: [cases, 1 + count, classes]."""
        raise NotImplementedError

    def training_steps(self, order: Tensor) -> Tensor | None:
        """The prefixes of `order` that one update learns from: [cases, window]; None for all."""
        return None

    def prefix_loss(self, values: Tensor, order: Tensor, labels: Tensor) -> Tensor:
        embeddings = self.embed_prefixes(values, order, self.training_steps(order))
        return predictor_loss(self.schema, self.head(embeddings), labels)

    def prior_loss(self) -> Tensor:
        """A penalty on the weights, added to the predictor's mean loss in training."""
        return torch.zeros((), device=self.device)


def weights_of(network: nn.Module, leave_out: tuple[str, ...] = ()) -> Weights:
    """Copies on the CPU, without those whose names start with one of `leave_out`."""
    state = network.state_dict()
    return {k: v.cpu().numpy().copy() for k, v in state.items() if not k.startswith(leave_out)}


def load_weights(network: nn.Module, weights: Weights) -> None:
    """Those that `weights` lacks stay as they are."""
    network.load_state_dict(network.state_dict() | {k: torch.tensor(v) for k, v in weights.items()})


def all_steps(order: Tensor) -> Tensor:  # [cases, length + 1]
    return torch.arange(order.shape[1] + 1, device=order.device).expand(len(order), -1)


def last_step(order: Tensor) -> Tensor:  # [cases, 1]
    return all_steps(order)[:, -1:]


def prefix_masks(order: Tensor, steps: Tensor, features: int) -> Tensor:
    """The masks after `steps` [cases, window] purchases of `order`: [cases, window, features]."""
    bought_at = order.new_full((len(order), features + 1), torch.iinfo(order.dtype).max)
    when = torch.arange(order.shape[1], device=order.device).expand_as(order)
    bought_at.scatter_(1, order.masked_fill(order == STOP, features), when)
    return bought_at[:, None, :features] < steps[..., None]


def predictor_loss(schema: Schema, logits: Tensor, labels: Tensor) -> Tensor:
    """The mean of `schema.task.losses`, with a number taken at its level's mean.

    `logits` is [cases, steps, classes]. `labels` is [cases], or [cases, steps] padded with STOP.
    """
    labels = labels.view(len(labels), -1).expand(logits.shape[:2]).flatten()
    logits = logits.flatten(0, 1)
    loss = F.cross_entropy(logits, labels, ignore_index=STOP)
    if not isinstance(schema.task, Numbers):
        return loss
    positions, counted = logits.new_tensor(schema.task.positions), labels != STOP
    predicted = logits[counted].softmax(dim=1) @ positions
    return loss + SQUARED_ERROR_WEIGHT * F.mse_loss(predicted, positions[labels[counted]])


def gumbel_like(scores: Tensor) -> Tensor:
    """Noise that turns the top k of `scores` into k draws from their softmax."""
    return -(-torch.rand_like(scores).clamp_(min=1e-20).log_()).log_()
