"""What the image backbones add to a masked predictor, and how image networks are stored."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from afa.core.layouts import layout_of
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import STOP
from afa.models.backbone import Backbone, load_weights, weights_of
from afa.models.masked_network import MaskedNetwork, Reading

# Takes patches [cases, few, count] to try after the first few prefixes, and gives the logits after
# each, without gradients: [cases, few, count, classes].
TryNext = Callable[[Tensor], Tensor]
EARLINESS = 1.5


class StoredNetwork(nn.Module, Part):
    """Saved and run as the torch module it is trained as.

    It is rebuilt as `cls(schema, **config)` and given its weights.
    """

    def __init__(self, schema: Schema, **config: Any) -> None:
        super().__init__()
        self.schema, self.config = schema, config

    def export(self) -> dict[str, Any]:
        # A network given to the constructor is a part of its own, with its own weights.
        held = tuple(f"{name}." for name, value in self.config.items() if isinstance(value, Part))
        return {"config": self.config, "weights": weights_of(self, held)}

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Self:
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers
            network = cls(schema, **stored["config"])
        load_weights(network, stored["weights"])
        return network.eval()


def move_networks(held: object, device: torch.device) -> None:
    """Those in a part, or in a list or dict of parts. They are loaded onto the CPU."""
    if isinstance(held, StoredNetwork):
        held.to(device)
    elif isinstance(held, Part):
        move_networks(vars(held), device)
    elif isinstance(held, dict | list):
        for value in held.values() if isinstance(held, dict) else held:
            move_networks(value, device)


class ImageBackbone(StoredNetwork, Backbone, MaskedNetwork):
    opening_cases, may_shorten_opening = 1000, False
    steps_per_case: ClassVar[int | None] = None  # None for all

    def __init__(self, schema: Schema, **config: Any) -> None:
        super().__init__(schema, **config)
        self.layout = layout_of(schema)

    def trainable(self) -> Self:
        return copy.deepcopy(self)

    def runnable(self) -> Self:
        return self.eval()

    @torch.no_grad()
    def read(self, known: np.ndarray, order: np.ndarray, cache: dict[str, Any]) -> Reading:
        values, bought = (torch.as_tensor(array, device=self.device) for array in (known, order))
        # Autocast would keep the weights that it casts here, without gradients, for updates too.
        with torch.autocast(self.device.type, enabled=False):
            embedding = self.embed_latest(values, bought, cache)
            return embedding.cpu().numpy(), self.head(embedding).softmax(dim=-1).cpu().numpy()

    def embed_latest(self, values: Tensor, order: Tensor, cache: dict[str, Any]) -> Tensor:
        """The last of `embed_prefixes` [cases, embedding], called as `read` is."""
        raise NotImplementedError

    def training_steps(self, order: Tensor) -> Tensor:
        """The prefixes of `order` [cases, length] that one update learns from: [cases, window]."""
        return shuffled_steps(order)[:, : self.steps_per_case]

    def rollout_steps(self, order: Tensor, few: int) -> tuple[Tensor, slice]:
        """A `few` mostly early steps, which a selector learns from, then others: [cases, window].

        The slice holds the predictor's steps, which are drawn as `training_steps` are.
        """
        early = early_steps_first(order)
        if self.steps_per_case is None:
            return early, slice(None)
        steps = torch.cat([early[:, :few], self.training_steps(order)], dim=1)
        return steps, slice(-self.steps_per_case, None)

    def look_ahead(self, values: Tensor, order: Tensor, steps: Tensor) -> tuple[Tensor, TryNext]:
        """`embed_prefixes`, and a way to try one more patch after those prefixes."""
        raise NotImplementedError

    def look_ahead_softly(
        self, values: Tensor, order: Tensor, steps: Tensor
    ) -> tuple[Tensor, TryNext]:
        """The same for a blend of patches, with gradients.

        Each patch's share [cases, few, patches] gives the logits [cases, few, classes].
        """
        raise NotImplementedError

    @torch.no_grad()
    def logits_after_each(self, values: Tensor, order: Tensor, candidates: Tensor) -> Tensor:
        last = order.new_full((len(order), 1), order.shape[1])
        _, try_next = self.look_ahead(values, order, last)
        return try_next(candidates.expand(len(order), 1, -1))[:, 0]


def as_image_backbone(predictor: object) -> ImageBackbone:
    if not isinstance(predictor, ImageBackbone):
        raise TypeError(f"expected an image backbone, not a {type(predictor).__name__}")
    return predictor


def information(before: Tensor, after: Tensor) -> Tensor:
    """How far a purchase moved the belief, in nats: logits [..., classes] → [...].

    For a calibrated predictor its mean is the mean fall in loss, without the label's noise.
    """
    old, new = before.float().log_softmax(dim=-1), after.float().log_softmax(dim=-1)
    return (new.exp() * (new - old)).sum(dim=-1)


def prefix_masks(order: Tensor, steps: Tensor, patches: int) -> Tensor:
    """The masks after `steps` [cases, window] purchases of `order`: [cases, window, patches]."""
    bought_at = order.new_full((len(order), patches + 1), torch.iinfo(order.dtype).max)
    when = torch.arange(order.shape[1], device=order.device).expand_as(order)
    bought_at.scatter_(1, order.masked_fill(order == STOP, patches), when)
    return bought_at[:, None, :patches] < steps[..., None]


def all_steps(order: Tensor) -> Tensor:  # [cases, length + 1]
    return torch.arange(order.shape[1] + 1, device=order.device).expand(len(order), -1)


def shuffled_steps(order: Tensor) -> Tensor:
    """0 … length in a random order for each case: [cases, length + 1]."""
    return torch.rand(len(order), order.shape[1] + 1, device=order.device).argsort(dim=1)


def early_steps_first(order: Tensor) -> Tensor:
    """The same, but the first few tend to be early ones, where the choice of patch matters most."""
    rates = (all_steps(order) + 2.0) ** EARLINESS
    return (torch.empty_like(rates).exponential_() * rates).argsort(dim=1)


def at_steps(sequences: Tensor, steps: Tensor) -> Tensor:
    """[cases, length, width] and [cases, window] → [cases, window, width]."""
    return sequences.gather(1, steps[..., None].expand(-1, -1, sequences.shape[-1]))
