"""FastSHAP (Jethani et al. 2022): a network that gives an image's Shapley values in one pass.

A coalition of patches is worth the surrogate's log-probability of the true class. The explainer is
fitted by least squares on coalitions drawn from the Shapley kernel, whose minimiser is the Shapley
value, and its output is shifted to sum to the whole image's worth minus the empty mask's.

Coalitions come in sets of one size, and errors are measured from the set's mean. The Shapley value
shares evenly whatever depends on the size alone, so this removes only noise.
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.dataset import Cases, Dataset
from afa.core.sections import Schedule
from afa.models.classifier import Classifier
from afa.models.images.backbone import Positions, Whitening
from afa.models.images.masked_images import MaskedImageNetwork, convolution
from afa.models.images.training import Objective, ViewedCases, plain_batches
from afa.models.training import Run

SAME_SIZE = 4  # coalitions in a set; their complements are another
WIDTH = 32
MAX_VALIDATION_CASES = 256
SHOWN = (0.02, 0.1, 0.4)  # how much of every patch shows, where the surrogate's slopes are taken


class Explainer(nn.Module):
    """A small U-Net over the patch grid, told the class and how the surrogate reads the image."""

    def __init__(self, surrogate: MaskedImageNetwork) -> None:
        super().__init__()
        self.layout = surrogate.layout
        self.whitening = Whitening(self.layout.patch_size)
        self.pixels = nn.Linear(self.whitening.components, WIDTH)
        self.slopes, self.direct = nn.Linear(len(SHOWN), WIDTH), nn.Linear(len(SHOWN), 1)
        self.positions = Positions(self.layout, WIDTH)
        self.classes = nn.Embedding(len(surrogate.schema.classes), 2 * WIDTH)
        size = surrogate.embedding_size
        self.summary = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 2 * WIDTH))
        self.coarse = nn.Sequential(convolution(WIDTH, WIDTH, stride=2), convolution(WIDTH, WIDTH))
        self.output = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, values: Tensor, labels: Tensor, whole: Tensor, slopes: Tensor) -> Tensor:
        """[cases, patches], from the surrogate's embedding and its `slopes` [cases, patches, 3]."""
        patches = self.whitening(values.unflatten(1, (self.layout.patches, -1)))
        scale, shift = (self.classes(labels) + self.summary(whole))[:, None].chunk(2, dim=-1)
        fine = self.pixels(patches) * (1 + scale) + shift + self.positions()
        fine = (fine + self.slopes(slopes.asinh())).relu()
        coarse = self.coarse(fine.unflatten(1, self.layout.grid).permute(0, 3, 1, 2))
        coarse = F.interpolate(coarse, self.layout.grid).permute(0, 2, 3, 1).flatten(1, 2)
        raw = self.output(torch.cat([fine, coarse], dim=-1)) + self.direct(slopes)
        # Shapley values shrink as patches multiply; this keeps the network's own output near 1.
        return raw[..., 0].float() / self.layout.patches


def shapley_coalitions(count: int, sets: int, patches: int, device: torch.device) -> Tensor:
    """Masks from the Shapley kernel, then their complements: [count, 2 × sets, size, patches]."""
    sizes = torch.arange(1, patches, device=device)
    drawn = sizes[torch.multinomial(1 / (sizes * (patches - sizes)), count * sets, True)]
    places = torch.rand(count, 1, SAME_SIZE, patches, device=device).argsort(dim=-1)
    # Sorting is the dear part, so an image's sets cut one shuffle at different places.
    starts = torch.randint(patches, (count, sets, 1, 1), device=device)
    masks = (places + starts) % patches < drawn.view(count, sets, 1, 1)
    return torch.cat([masks, ~masks], dim=1)


def worth(surrogate: MaskedImageNetwork, embeddings: Tensor, labels: Tensor) -> Tensor:
    """The log-probability of each case's label: [cases, count, embedding] → [cases, count]."""
    log_probabilities = surrogate.head(embeddings).float().log_softmax(dim=-1)
    return log_probabilities[torch.arange(len(labels), device=labels.device), :, labels]


class FastShap:
    def __init__(self, surrogate: MaskedImageNetwork, training: Cases, batch_size: int) -> None:
        self.surrogate, self.batch_size = surrogate.eval(), batch_size
        self.explainer = Explainer(surrogate)
        self.explainer.whitening.fit(training)
        self.explainer.to(surrogate.device)
        blank = torch.zeros(1, surrogate.layout.size, device=surrogate.device)
        nothing = blank.new_zeros((1, 1, surrogate.layout.patches))
        with torch.no_grad():
            self._empty = surrogate.embed_masks(blank, nothing)

    def coalitions(self, count: int) -> Tensor:
        sets = -(-self.surrogate.masks_per_case // SAME_SIZE)
        return shapley_coalitions(count, sets, self.surrogate.layout.patches, self.surrogate.device)

    def loss(self, values: Tensor, coalitions: Tensor, labels: Tensor) -> Tensor:
        masks = coalitions.flatten(1, 2)
        with torch.no_grad():
            worths = worth(self.surrogate, self.surrogate.embed_masks(values, masks), labels)
        attributions = self._attribute(values, labels)
        with torch.autocast(values.device.type, enabled=False):
            errors = (masks.float() @ attributions[..., None])[..., 0] - worths
        return errors.unflatten(1, (-1, SAME_SIZE)).var(dim=-1).mean()

    @torch.no_grad()
    def __call__(self, cases: Cases) -> np.ndarray:
        batches = plain_batches(cases, self.batch_size, self.surrogate.device)
        return torch.cat([self._attribute(values, y).cpu() for _, values, y in batches]).numpy()

    def _attribute(self, values: Tensor, labels: Tensor) -> Tensor:
        patches = self.surrogate.layout.patches
        shown = values.new_tensor([*SHOWN, 1])[:, None].repeat(len(values), 1, patches)
        with torch.enable_grad():
            embeddings = self.surrogate.embed_masks(values, shown.requires_grad_())
            worths = worth(self.surrogate, embeddings, labels)
            (slopes,) = torch.autograd.grad(worths.sum(), shown)
        slopes = (patches * slopes * shown.detach())[:, :-1].mT
        with torch.no_grad():
            empty = worth(self.surrogate, self._empty.expand(len(labels), 1, -1), labels)
        raw = self.explainer(values, labels, embeddings.detach()[:, -1], slopes)
        return raw + (worths.detach()[:, -1:] - empty - raw.sum(dim=1, keepdim=True)) / patches


def fast_shap(
    dataset: Dataset, classifier: Classifier, schedule: Schedule, run: Run
) -> Callable[[Cases], np.ndarray]:
    """Fit the explainer. The result gives attributions to the true class: [cases, patches]."""
    schema, surrogate = dataset.schema, classifier.explained
    assert isinstance(surrogate, MaskedImageNetwork)
    run.reseed()
    shap = FastShap(surrogate.to(run.device), dataset.train, schedule.batch_size)
    examples = ViewedCases(schema, dataset.train, run, shifted=False)
    held = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)
    objective = Objective("explainer_loss", shap.coalitions, shap.loss)
    examples.train("fast_shap", shap.explainer, objective, schedule, held)
    return shap
