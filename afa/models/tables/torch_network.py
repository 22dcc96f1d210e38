"""The masked network of `network`, for training on many steps of a case at once."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.schema import Schema
from afa.core.state import STOP
from afa.models.backbone import Backbone, TorchLayers, load_weights, weights_of
from afa.models.masked_network import Array, hidden_layers
from afa.models.scaling import NormalScores
from afa.models.tables.network import EmbeddingRows, TableNetwork

# The prior holds bends this much closer to zero than slopes.
BEND_STIFFNESS = 3.0


class TorchMlp(TorchLayers):
    """Each embedding of its first layer is among `slopes`, among `bends`, or is a category."""

    def __init__(
        self,
        *,
        slopes: np.ndarray,
        bends: np.ndarray,
        units: int,
        classes: int,
        dropout: float,
        prior: float,
    ) -> None:
        super().__init__()
        self.dropout_rate, self.prior = dropout, prior
        stiffness = torch.tensor(np.where(bends, BEND_STIFFNESS, 1), dtype=torch.float32)
        self.stiffness = nn.Buffer(stiffness, persistent=False)
        # Bends start at zero, so that little data gives a nearly linear model.
        table = torch.zeros(*slopes.shape, units)
        table[torch.tensor(slopes)] = 0.1 * torch.randn(int(slopes.sum()), units)
        self.table, self.bias = nn.Parameter(table), nn.Parameter(0.1 * torch.randn(units))
        self.second, self.head = nn.Linear(units, units), nn.Linear(units, classes)

    def dropout(self, name: str, inputs: Array) -> Array:
        """[cases, steps, units]. Drawing is slow, so one draw serves all of a case's steps."""
        if not self.training:
            return inputs
        return inputs * F.dropout(torch.ones_like(inputs[:, :1]), self.dropout_rate)

    def classify(self, sums: Tensor) -> Tensor:
        """The first layer's [cases, steps, units] → logits [cases, steps, classes]."""
        logits: Tensor = self.head(hidden_layers(self, sums))
        return logits

    def prior_loss(self) -> Tensor:
        squares = self.second.weight.square().sum() + self.head.weight.square().sum()
        return self.prior * (squares + (self.table.square().sum(dim=-1) * self.stiffness).sum()) / 2


class TableBackbone(TorchMlp, Backbone):
    """All prefixes of an order come from one running sum."""

    opening_cases, may_shorten_opening = 3000, True
    head: nn.Linear

    def __init__(
        self, schema: Schema, scaling: NormalScores, width: int, dropout: float, prior: float
    ) -> None:
        rows = EmbeddingRows(schema, scaling)
        slopes = np.isin(np.arange(rows.counts.sum()), rows.first)
        super().__init__(
            slopes=slopes,
            bends=np.repeat(rows.categories == 0, rows.counts) & ~slopes,
            units=width,
            classes=len(schema.classes),
            dropout=dropout,
            prior=prior,
        )
        self.schema, self.rows, self.embedding_size = schema, rows, width
        self.config = {"scaling": scaling, "width": width, "dropout": dropout, "prior": prior}

    @staticmethod
    def of(network: TableNetwork) -> "TableBackbone":
        with torch.random.fork_rng(devices=[]):
            backbone = TableBackbone(network.schema, **network.config)
        load_weights(backbone, network.weights)
        return backbone.eval()

    def runnable(self) -> TableNetwork:
        return TableNetwork(self.schema, self.config, weights_of(self))

    def embed_features(self, values: Tensor, features: Tensor) -> Tensor:
        """First-layer terms of `features` [cases, count]: [cases, count, units]; 0 for STOP."""
        if not features.shape[1]:
            return self.bias.new_zeros(len(values), 0, self.embedding_size)
        found = self.rows.of(values.cpu().numpy(), features.cpu().numpy())
        rows, shares = (torch.as_tensor(a, device=self.device).flatten(0, 1) for a in found)
        summed = F.embedding_bag(rows, self.table, per_sample_weights=shares, mode="sum")
        return summed.view(*features.shape, -1)

    def embed_start(self, values: Tensor) -> Tensor:
        """The first layer before any purchase: [cases, units]."""
        free = torch.tensor(np.flatnonzero(self.schema.price_list.free)).expand(len(values), -1)
        return self.bias + self.embed_features(values, free).sum(dim=1)

    def _embed_order(self, values: Tensor, order: Tensor) -> Iterator[Tensor]:
        """As `embed_features`, in parts, where a column counts only at its first purchase."""
        if self.schema.overlaps is None or not order.shape[1]:
            yield self.embed_features(values, order)
            return
        for step in order.split(1, dim=1):
            yield self.embed_features(values, step)
            values = self._without(values, step)

    def _without(self, values: Tensor, order: Tensor) -> Tensor:
        if (overlaps := self.schema.overlaps) is None:
            return values
        steps = order.cpu().numpy()
        had = (overlaps.holds[steps] * (steps != STOP)[..., None]).any(axis=1)
        return values.masked_fill(torch.as_tensor(had, device=values.device), torch.nan)

    def embed_prefixes(self, values: Tensor, order: Tensor, steps: Tensor | None = None) -> Tensor:
        terms = [self.embed_start(values)[:, None], *self._embed_order(values, order)]
        sums = torch.cat(terms, dim=1).cumsum(dim=1)  # [cases, length + 1, units]
        if steps is not None:
            sums = sums.take_along_dim(steps[..., None], dim=1)
        embeddings: Tensor = hidden_layers(self, sums)
        return embeddings

    def try_each(self, values: Tensor, order: Tensor, candidates: Tensor) -> Tensor:
        so_far = self.embed_start(values) + sum(t.sum(1) for t in self._embed_order(values, order))
        unknown = self._without(values, order)
        added = self.embed_features(unknown, candidates.expand(len(values), -1))
        return self.classify(so_far[:, None] + F.pad(added, (0, 0, 1, 0)))
