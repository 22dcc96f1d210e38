"""What all image networks share: how they are stored, look ahead, and take in a patch."""

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from afa.core.acquisition import VALUES_PER_BATCH
from afa.core.dataset import Cases
from afa.core.layouts import ImageLayout, layout_of
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.models.backbone import Backbone, all_steps, last_step, load_weights, weights_of
from afa.models.masked_network import MaskedNetwork, Reading

# Takes patches [cases, few, count] to try after the first few prefixes, and gives the logits after
# each, without gradients: [cases, few, count, classes].
TryNext = Callable[[Tensor], Tensor]
EARLINESS = 1.5
PATCHES_PER_PASS = 2**15

MAX_COMPONENTS = 48
MAX_FITTED_VALUES = 2**22
NOISE_FLOOR = 3e-4  # of the strongest component's variance; weaker ones are not blown up
WAVES = 6  # per axis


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
        if "patches" not in cache:
            shape = len(known), self.layout.patches, self.layout.patch_size
            cache.update(patches=torch.zeros(shape, device=self.device), sent=0)
        # The image stays on the device, and only the patches that are new go there.
        patches, bought = cache["patches"], torch.as_tensor(order, device=self.device)
        new = np.arange(len(known))[:, None], order[:, cache["sent"] :]
        patches[new] = torch.as_tensor(known.reshape(patches.shape)[new]).to(patches)
        values, cache["sent"] = patches.flatten(1), order.shape[1]
        # Autocast would keep the weights that it casts here, without gradients, for updates too.
        with torch.autocast(self.device.type, enabled=False):
            embedding = self.embed_latest(values, bought, cache)
            return embedding.cpu().numpy(), self.head(embedding).softmax(dim=-1).cpu().numpy()

    def embed_latest(self, values: Tensor, order: Tensor, cache: dict[str, Any]) -> Tensor:
        """The last of `embed_prefixes` [cases, embedding], called as `read` is."""
        raise NotImplementedError

    @torch.no_grad()
    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """From whole images: [cases, width] → [cases, classes]."""
        patches, batches = self.layout.patches, []
        # A transformer has learned from scattered patches, and not from rows of them.
        scattered = torch.tensor(np.random.default_rng(0).permutation(patches), device=self.device)
        size = max(1, min(PATCHES_PER_PASS // patches, VALUES_PER_BATCH // self.layout.size))
        for start in range(0, len(values), size):
            images = torch.tensor(values[start : start + size], device=self.device).float()
            order = scattered.expand(len(images), -1)
            embeddings = self.embed_prefixes(images, order, last_step(order))[:, 0]
            batches.append(self.head(embeddings).softmax(dim=-1).cpu())
        return torch.cat(batches).numpy()

    def training_steps(self, order: Tensor) -> Tensor:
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
    def try_each(self, values: Tensor, order: Tensor, candidates: Tensor) -> Tensor:
        embeddings, try_next = self.look_ahead(values, order, last_step(order))
        after = try_next(candidates.expand(len(order), 1, -1))[:, 0]
        return torch.cat([self.head(embeddings), after], dim=1)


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


class Whitening(nn.Module):
    """A patch's principal components, at unit variance: [..., patch size] → [..., components].

    Faint tints and textures then weigh as much as brightness. The statistics come from training
    images and each patch is scaled alone, so nothing passes from one patch to another.
    """

    mean: Tensor
    axes: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.components = min(size, MAX_COMPONENTS)
        self.register_buffer("mean", torch.full((size,), 127.5))
        self.register_buffer("axes", torch.eye(size, self.components) / 64)

    def fit(self, cases: Cases, cut: Callable[[Tensor], Tensor] = torch.flatten) -> None:
        """`cut` takes pieces of this size from the images [cases, values]."""
        sample = cases.sample(max(self.components, MAX_FITTED_VALUES // cases.values.shape[1]), 0)
        patches = cut(torch.tensor(sample.values, dtype=torch.float32)).view(-1, len(self.mean))
        self.mean.copy_(patches.mean(dim=0))
        _, spread, axes = torch.pca_lowrank(patches, min(self.components, len(patches)))
        variance = spread**2 / len(patches)
        scale = (variance + NOISE_FLOOR * variance[0] + 1e-6).rsqrt()
        self.axes.zero_()[:, : len(scale)] = axes * scale

    def forward(self, patches: Tensor) -> Tensor:
        # Half precision would round the faint components away.
        with torch.autocast(patches.device.type, enabled=False):
            return (patches - self.mean) @ self.axes


class Positions(nn.Module):
    """One learned vector per patch: a smooth function of its place, plus a part of its own."""

    waves: Tensor

    def __init__(self, layout: ImageLayout, width: int) -> None:
        super().__init__()
        down, across = (_cosines(side) for side in layout.grid)
        self.register_buffer("waves", torch.kron(down, across), persistent=False)
        self.smooth = nn.Parameter(torch.randn(WAVES**2, width) / WAVES)
        self.own = nn.Parameter(torch.zeros(layout.patches, width))

    def forward(self) -> Tensor:  # [patches, width]
        return self.waves @ self.smooth + self.own


def _cosines(side: int) -> Tensor:  # [side, waves]
    return torch.cos(math.pi * torch.outer((torch.arange(side) + 0.5) / side, torch.arange(WAVES)))


def patch_relevance(layout: ImageLayout, cases: Cases) -> Tensor:
    """A rough guess at where to look, as logs of at most 0: [patches].

    It is the share of a patch's variance that lies between the classes.
    """
    sample = cases.sample(max(256, MAX_FITTED_VALUES // layout.size), 0)
    mean = sample.values.mean(axis=0, dtype=np.float32)
    between, total = np.zeros_like(mean), np.ones_like(mean)
    for label in np.unique(sample.labels):
        centred = sample.values[sample.labels == label] - mean
        between += len(centred) * centred.mean(axis=0) ** 2
        total += (centred**2).sum(axis=0)
    share = (between / total).reshape(layout.patches, -1).mean(axis=1) + 1e-6
    share = share[layout.feature_sources()].mean(axis=0)
    return torch.tensor(np.log(share / share.max()))
