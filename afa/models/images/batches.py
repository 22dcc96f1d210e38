"""Training batches of images, each seen in one of its views, and the loss over their prefixes."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.layouts import layout_of
from afa.core.schema import Schema
from afa.models.images.backbone import ImageBackbone
from afa.models.training import Feeder, Run, rearranged, seed_torch, shuffled_batches
from afa.reading.images.pixels import detect_shift

MAX_VALIDATION_CASES = 2048
SETTLING_PACE = 0.2  # of the peak learning rate: the last third of training is below it


class ViewedCases:
    """Every view of every case counts as one example.

    As training ends, ever more examples are left as they are: a view keeps the class, but hides
    that subjects tend to lie off centre, or to face one way.
    """

    def __init__(self, schema: Schema, cases: Cases, run: Run) -> None:
        self._feeder, self._run = Feeder(schema, cases, run.device), run

    def __len__(self) -> int:
        return len(self._feeder) * self._feeder.views

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Shuffled values [batch, width] and labels [batch]."""
        feeder = self._feeder
        for examples in shuffled_batches(len(self), size):
            moved = torch.rand(len(examples)) < self._run.pace / SETTLING_PACE
            rows, views, moved = (
                part.to(feeder.device)
                for part in (examples // feeder.views, examples % feeder.views * moved, moved)
            )
            yield self._shift(feeder.as_stored(rows, views), moved).float(), feeder.labels[rows]

    def unmoved_batches(self, size: int, limit: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The same for at most `limit` cases, each as it is."""
        chosen = torch.randperm(len(self._feeder))[:limit].to(self._feeder.device)
        for rows in chosen.tensor_split(math.ceil(len(chosen) / size)):
            yield self._feeder.values(rows), self._feeder.labels[rows]

    def _shift(self, values: Tensor, moved: Tensor) -> Tensor:
        return values


class ShiftedCases(ViewedCases):
    """Also shifts each example a little: a predictor learns a few patches' pixels by heart."""

    def __init__(self, schema: Schema, cases: Cases, run: Run) -> None:
        super().__init__(schema, cases, run)
        layout = layout_of(schema)
        sources = layout.shift_sources(detect_shift(layout, cases))
        self._shifts = torch.tensor(sources, device=run.device)

    def _shift(self, values: Tensor, moved: Tensor) -> Tensor:
        drawn = torch.randint(len(self._shifts), (len(values),)).to(values.device)
        return rearranged(values, self._shifts, drawn * moved)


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
