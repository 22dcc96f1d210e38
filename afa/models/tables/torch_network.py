"""The table network of `network`, for training: all prefixes come from one running sum."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.schema import Schema
from afa.core.state import STOP
from afa.models.backbone import Backbone, load_weights, weights_of
from afa.models.scaling import NormalScores
from afa.models.tables.network import BENDS, SCALED_RANGE, EmbeddingRows, TableNetwork

# The prior holds bends this much closer to zero than slopes.
BEND_STIFFNESS = 3.0


class TableBackbone(Backbone):
    opening_cases, may_shorten_opening = 3000, True
    head: nn.Linear
    knots: Tensor  # [columns, knots]
    scores: Tensor  # [columns, knots]
    categories: Tensor  # [columns]
    first_row: Tensor  # [columns]: where a column's embeddings start
    slots: Tensor  # [features, widest]
    real_slots: Tensor  # [features, widest]: False for padding
    free: Tensor  # [free features]
    stiffness: Tensor  # [embeddings]

    def __init__(
        self, schema: Schema, scaling: NormalScores, width: int, dropout: float, prior: float
    ) -> None:
        super().__init__()
        self.schema, self.prior = schema, prior
        self.config = {"scaling": scaling, "width": width, "dropout": dropout, "prior": prior}
        rows = EmbeddingRows(schema)
        stiffness = np.repeat(np.where(rows.categories > 0, 1.0, BEND_STIFFNESS), rows.counts)
        stiffness[rows.first] = 1.0
        buffers = {
            "stiffness": stiffness.astype(np.float32),
            "knots": scaling.knots,
            "scores": scaling.scores,
            "categories": rows.categories,
            "first_row": rows.first,
            "slots": schema.slots,
            "real_slots": rows.real_slots,
            "free": np.flatnonzero(schema.price_list.free),
        }
        for name, array in buffers.items():
            self.register_buffer(name, torch.tensor(array), persistent=False)

        # Bends start at zero, so that little data gives a nearly linear model.
        table = torch.zeros(int(rows.counts.sum()), width)
        table[self.first_row] = 0.1 * torch.randn(schema.width, width)
        self.table = nn.Parameter(table)
        self.bias = nn.Parameter(0.1 * torch.randn(width))
        self.dropout, self.second = dropout, nn.Linear(width, width)
        self.head = nn.Linear(width, len(schema.classes))
        self.embedding_size = width

    @staticmethod
    def of(network: TableNetwork) -> "TableBackbone":
        with torch.random.fork_rng(devices=[]):
            backbone = TableBackbone(network.schema, **network.config)
        load_weights(backbone, network.weights)
        return backbone.eval()

    def runnable(self) -> TableNetwork:
        return TableNetwork(self.schema, self.config, weights_of(self))

    def embed_features(self, values: Tensor, features: Tensor) -> Tensor:
        """First-layer terms of `features` [cases, count]: [cases, count, width]; 0 for STOP."""
        if not features.shape[1]:
            return self.bias.new_zeros(len(values), 0, self.embedding_size)
        columns = self.slots[features]  # [cases, count, widest]
        cells = values.gather(1, columns.flatten(1)).view_as(columns)
        present = ~cells.isnan() & self.real_slots[features] & (features != STOP)[..., None]
        cells = cells.where(present, 0.0)

        scaled = scale_cells(self.knots, self.scores, cells, columns)
        place = ((scaled / SCALED_RANGE + 1) / 2).clamp(0, 1 - 1e-6) * (BENDS - 1)
        is_category = self.categories[columns] > 0
        place = torch.where(is_category, cells, place)
        lower = place.floor()
        first = self.first_row[columns]
        below = first + 1 + lower.long()
        rows = torch.stack([first, below, below + ~is_category], dim=-1)
        slope = scaled.masked_fill(is_category, 1.0)
        weights = torch.stack([slope, 1 + lower - place, place - lower], dim=-1)
        weights = weights * present[..., None]  # [cases, count, widest, 3]
        bags = (features.numel(), -1)
        summed = F.embedding_bag(
            rows.view(bags), self.table, per_sample_weights=weights.view(bags), mode="sum"
        )
        return summed.view(*features.shape, -1)

    def embed_start(self, values: Tensor) -> Tensor:
        """The first layer before any purchase: [cases, width]."""
        return self.bias + self.embed_features(values, self.free.expand(len(values), -1)).sum(1)

    def layers(self, first_layer: Tensor) -> Tensor:
        """[cases, ..., width] → the embedding, of the same shape."""
        hidden = first_layer.relu()
        if self.training:
            # One draw per case serves all its steps: drawing is a third of the layer's time.
            shape = (len(hidden), *[1] * (hidden.dim() - 2), -1)
            hidden = hidden * F.dropout(
                torch.ones_like(self.bias).repeat(len(hidden), 1), self.dropout
            ).view(shape)
        return F.relu(self.second(hidden))

    def classify(self, first_layer: Tensor) -> Tensor:
        """[..., width] → [..., classes] logits."""
        logits: Tensor = self.head(self.layers(first_layer))
        return logits

    def embed_prefixes(self, values: Tensor, order: Tensor, steps: Tensor | None = None) -> Tensor:
        terms = [self.embed_start(values)[:, None], self.embed_features(values, order)]
        sums = torch.cat(terms, dim=1).cumsum(dim=1)  # [cases, length + 1, width]
        if steps is not None:
            sums = sums.take_along_dim(steps[..., None], dim=1)
        return self.layers(sums)

    def logits_after_each(self, values: Tensor, order: Tensor, candidates: Tensor) -> Tensor:
        so_far = self.embed_start(values) + self.embed_features(values, order).sum(dim=1)
        added = self.embed_features(values, candidates.expand(len(values), -1))
        return self.classify(so_far[:, None] + added)

    def prior_loss(self) -> Tensor:
        squares = self.second.weight.square().sum() + self.head.weight.square().sum()
        return self.prior * (self.table.square().sum(dim=1) @ self.stiffness + squares) / 2


def scale_cells(knots: Tensor, scores: Tensor, cells: Tensor, columns: Tensor) -> Tensor:
    """`NormalScores.transform_cells`, on the device."""
    count = knots.shape[1]
    upper = torch.searchsorted(knots[columns], cells[..., None].contiguous())[..., 0]
    upper = columns * count + upper.clamp(1, count - 1)
    low, high = knots.take(upper - 1), knots.take(upper)
    share = ((cells - low) / (high - low)).nan_to_num(0.0).clamp(0, 1)
    return scores.take(upper - 1).lerp(scores.take(upper), share)
