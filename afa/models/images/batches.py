"""Training batches of images, each seen in one of its views, and the loss over their prefixes."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.image_layout import layout_of
from afa.core.schema import Schema
from afa.models.images.backbone import ImageBackbone
from afa.models.training import Feeder, seed_torch
from afa.reading.images.symmetry import detect_shift

MAX_VALIDATION_CASES = 2048


class ViewedCases:
    """Every view of every case counts as one example."""

    def __init__(self, schema: Schema, cases: Cases, device: torch.device) -> None:
        self._feeder = Feeder(schema, cases, device)

    def __len__(self) -> int:
        return len(self._feeder) * self._feeder.views

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Shuffled values [batch, width] and labels [batch]."""
        return self._cut(torch.randperm(len(self)), size)

    def unmoved_batches(self, size: int, limit: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The same for at most `limit` cases, each as it is."""
        return self._cut(torch.randperm(len(self._feeder))[:limit] * self._feeder.views, size)

    def _cut(self, chosen: Tensor, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        for examples in chosen.tensor_split(math.ceil(len(chosen) / size)):
            examples = examples.to(self._feeder.device)
            rows, views = examples // self._feeder.views, examples % self._feeder.views
            yield self._feeder.values(rows, views), self._feeder.labels[rows]


class ShiftedCases(ViewedCases):
    """Also shifts each example a little: a predictor learns a few patches' pixels by heart."""

    def __init__(self, schema: Schema, cases: Cases, device: torch.device) -> None:
        super().__init__(schema, cases, device)
        layout = layout_of(schema)
        self._shifts = torch.tensor(layout.shift_sources(detect_shift(layout, cases))).to(device)

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        for values, labels in super().batches(size):
            drawn = torch.randint(len(self._shifts), (len(values),)).to(values.device)
            yield values.gather(1, self._shifts[drawn]), labels


def plain_batches(
    schema: Schema, cases: Cases, device: torch.device
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """The cases as they are, in order: their rows, values [batch, width] and labels [batch]."""
    for rows in batch_slices(schema, len(cases)):
        values = torch.tensor(cases.values[rows], device=device).float()
        yield rows, values, torch.tensor(cases.labels[rows], device=device)


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean cross-entropy of `logits` [cases, count, classes] against `labels` [cases]."""
    return F.cross_entropy(logits.flatten(0, 1), labels.repeat_interleave(logits.shape[1]))


def prefix_loss(backbone: ImageBackbone, values: Tensor, order: Tensor, labels: Tensor) -> Tensor:
    embeddings = backbone.embed_prefixes(values, order, backbone.training_steps(order))
    return class_loss(backbone.head(embeddings), labels)


def validation_prefix_loss(backbone: ImageBackbone, cases: Cases, orders: Tensor) -> float:
    """`prefix_loss` along `orders` [cases, length], on the same prefixes at every call."""
    total, device = 0.0, backbone.device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        seed_torch(0, device)
        for rows, values, labels in plain_batches(backbone.schema, cases, device):
            loss = prefix_loss(backbone, values, orders[rows].to(device), labels)
            total += float(loss) * len(labels)
    return total / len(cases)


def gumbel_like(scores: Tensor) -> Tensor:
    """Noise that turns the top k of `scores` into k draws from their softmax."""
    return -(-torch.rand_like(scores).clamp_(min=1e-20).log_()).log_()
