"""FastSHAP (Jethani et al. 2022): a network that gives an image's Shapley values in one pass.

A coalition of patches is worth the surrogate's log-probability of the true class. The explainer is
fitted by least squares on coalitions drawn from the Shapley kernel, whose minimiser is the Shapley
value, and its output is shifted to sum to the whole image's worth minus the empty mask's.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.dataset import Cases, Dataset
from afa.core.sections import Schedule
from afa.models.classifier import Classifier
from afa.models.images.batches import ViewedCases, plain_batches
from afa.models.images.masked_images import MaskedImageNetwork, convolution
from afa.models.images.muon import train_with_muon
from afa.models.images.patches import Positions, Whitening
from afa.models.training import Losses, Run

PAIRS = 2  # coalitions per image and update, each taken with its complement
WIDTH = 32
MAX_VALIDATION_CASES = 256


class Explainer(nn.Module):
    """A small U-Net over the patch grid, told the class and the surrogate's view of the whole."""

    def __init__(self, surrogate: MaskedImageNetwork) -> None:
        super().__init__()
        self.layout = surrogate.layout
        self.whitening = Whitening(self.layout)
        self.pixels = nn.Linear(self.whitening.components, WIDTH)
        self.positions = Positions(self.layout, WIDTH)
        self.classes = nn.Embedding(len(surrogate.schema.classes), 2 * WIDTH)
        size = surrogate.embedding_size
        self.summary = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 2 * WIDTH))
        self.coarse = nn.Sequential(convolution(WIDTH, WIDTH, stride=2), convolution(WIDTH, WIDTH))
        self.output = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, values: Tensor, labels: Tensor, whole: Tensor, total: Tensor) -> Tensor:
        """[cases, patches], summing to `total` [cases]. `whole` is the surrogate's embedding."""
        patches = self.whitening(values.unflatten(1, (self.layout.patches, -1)))
        scale, shift = (self.classes(labels) + self.summary(whole))[:, None].chunk(2, dim=-1)
        fine = (self.pixels(patches) * (1 + scale) + shift + self.positions()).relu()
        coarse = self.coarse(fine.unflatten(1, self.layout.grid).permute(0, 3, 1, 2))
        coarse = F.interpolate(coarse, self.layout.grid).permute(0, 2, 3, 1).flatten(1, 2)
        # Shapley values shrink as patches multiply; this keeps the network's own output near 1.
        raw = self.output(torch.cat([fine, coarse], dim=-1))[..., 0].float()
        raw = raw / self.layout.patches**0.5
        return raw + (total - raw.sum(dim=1))[:, None] / self.layout.patches


def shapley_coalitions(count: int, patches: int, device: torch.device) -> Tensor:
    """Masks drawn from the Shapley kernel, then their complements: [count, 2 × PAIRS, patches]."""
    sizes = torch.arange(1, patches, device=device)
    drawn = sizes[torch.multinomial(1 / (sizes * (patches - sizes)), count * PAIRS, True)]
    masks = torch.rand(count * PAIRS, patches, device=device).argsort(dim=1) < drawn[:, None]
    masks = masks.view(count, PAIRS, patches)
    return torch.cat([masks, ~masks], dim=1)


@torch.no_grad()
def worth(surrogate: MaskedImageNetwork, embeddings: Tensor, labels: Tensor) -> Tensor:
    """The log-probability of each case's label: [cases, count, embedding] → [cases, count]."""
    log_probabilities = surrogate.head(embeddings).float().log_softmax(dim=-1)
    return log_probabilities[torch.arange(len(labels), device=labels.device), :, labels]


class FastShap:
    def __init__(self, surrogate: MaskedImageNetwork, training: Cases) -> None:
        self.surrogate = surrogate.eval()
        self.explainer = Explainer(surrogate)
        self.explainer.whitening.fit(training)
        self.explainer.to(surrogate.device)
        blank = torch.zeros(1, surrogate.layout.size, device=surrogate.device)
        self._all = blank.new_ones((1, 1, surrogate.layout.patches), dtype=torch.bool)
        with torch.no_grad():
            self._empty = surrogate.embed_masks(blank, ~self._all)

    def loss(self, values: Tensor, labels: Tensor, coalitions: Tensor) -> Tensor:
        with torch.no_grad():
            embeddings = self.surrogate.embed_masks(values, coalitions)
        predicted = (coalitions * self._attribute(values, labels)[:, None]).sum(dim=-1)
        return F.mse_loss(predicted, self._gain(embeddings, labels))

    @torch.no_grad()
    def __call__(self, cases: Cases) -> np.ndarray:
        batches = plain_batches(self.surrogate.schema, cases, self.surrogate.device)
        return torch.cat([self._attribute(values, y).cpu() for _, values, y in batches]).numpy()

    def _attribute(self, values: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad():
            whole = self.surrogate.embed_masks(values, self._all.expand(len(values), 1, -1))
        return self.explainer(values, labels, whole[:, 0], self._gain(whole, labels)[:, 0])

    def _gain(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        empty = self._empty.expand(len(labels), 1, -1)
        return worth(self.surrogate, embeddings, labels) - worth(self.surrogate, empty, labels)


def fast_shap(
    dataset: Dataset, classifier: Classifier, schedule: Schedule, run: Run
) -> Callable[[Cases], np.ndarray]:
    """Fit the explainer. The result gives attributions to the true class: [cases, patches]."""
    schema, surrogate = dataset.schema, classifier.explained
    if not isinstance(surrogate, MaskedImageNetwork):
        raise TypeError("FastSHAP explains the surrogate of an image classifier")
    run.reseed()
    shap = FastShap(surrogate.to(run.device), dataset.train)
    examples = ViewedCases(schema, dataset.train, run.device)
    validation = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)
    patches = len(schema.features)
    validation_coalitions = shapley_coalitions(len(validation), patches, run.device)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for values, labels in examples.batches(schedule.batch_size):
            coalitions = shapley_coalitions(len(values), patches, run.device)
            yield {"explainer_loss": shap.loss(values, labels, coalitions)}

    def validate() -> float:
        return sum(
            float(shap.loss(values, labels, validation_coalitions[rows])) * len(labels)
            for rows, values, labels in plain_batches(schema, validation, run.device)
        ) / len(validation)

    train_with_muon(
        "fast_shap", shap.explainer, schedule, run, len(examples), epoch_losses, validate
    )
    return shap
