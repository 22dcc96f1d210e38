"""The masked predictor: a trunk that embeds what was bought, and a head that classifies it."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from afa.core.acquisition import State
from afa.core.parts import Part
from afa.core.schema import Schema


class Network(nn.Module, Part):
    """A stored network is rebuilt as `cls(schema, **config)` and given its weights."""

    def __init__(self, schema: Schema, **config: Any) -> None:
        super().__init__()
        self.schema, self.config = schema, config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def export(self) -> dict[str, Any]:
        # A network given to the constructor is a part of its own, with its own weights.
        held = tuple(f"{name}." for name, value in self.config.items() if isinstance(value, Part))
        weights = {k: v for k, v in self.state_dict().items() if not k.startswith(held)}
        return {"config": self.config, "weights": weights}

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Self:
        network = cls(schema, **stored["config"])
        network.load_state_dict(network.state_dict() | stored["weights"])
        return network.eval()


class Backbone(Network):
    """`values` [cases, width] may hold anything where a case has not bought: it is never read."""

    embedding_size: int
    head: nn.Module  # [..., embedding] → [..., classes] logits

    def embed_prefixes(self, values: Tensor, order: Tensor, steps: Tensor | None = None) -> Tensor:
        """Embed each case as it stood after 0, 1, … of the purchases in `order` [cases, length].

        `order` is padded with STOP. Returns [cases, length + 1, embedding], or, given `steps`
        [cases, window], those prefixes alone: [cases, window, embedding].
        """
        raise NotImplementedError

    def embed_latest(self, values: Tensor, order: Tensor, cache: dict[str, Any]) -> Tensor:
        """The last of `embed_prefixes`: [cases, embedding].

        It is called once for each step of a batch, in order, with the same `cache`.
        """
        raise NotImplementedError

    def logits_after_each(self, values: Tensor, order: Tensor, candidates: Tensor) -> Tensor:
        """The logits if one of `candidates` [count] followed `order`: [cases, count, classes]."""
        last = order.new_full((len(order), 1), order.shape[1] + 1)
        embeddings = [
            self.embed_prefixes(values, torch.cat([order, one.expand_as(last)], dim=1), last)
            for one in candidates
        ]
        logits: Tensor = self.head(torch.cat(embeddings, dim=1))
        return logits

    def prior_loss(self) -> Tensor:
        """A penalty on the weights, added to the predictor's mean loss in training."""
        return torch.zeros((), device=self.device)

    def observe(self, state: State) -> tuple[Tensor, Tensor]:
        """This step's embedding [cases, embedding] and probabilities [cases, classes]."""
        cache = state.memory.setdefault(id(self), {})
        history = cache.setdefault("history", [])
        for step in range(len(history), state.step + 1):
            values, order = state.known.to(self.device), state.order[:, :step].to(self.device)
            embedding = self.embed_latest(values, order, cache)
            history.append((embedding, self.head(embedding).float().softmax(dim=-1)))
        return history[-1]

    def history(self, state: State) -> list[tuple[Tensor, Tensor]]:
        """What `observe` gave at every step so far."""
        self.observe(state)
        return state.memory[id(self)]["history"]

    def predict(self, state: State) -> Tensor:
        return self.observe(state)[1].to(state.known.device)
