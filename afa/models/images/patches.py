"""How networks take in a patch's pixels and its position."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from afa.core.dataset import Cases
from afa.core.layouts import ImageLayout

MAX_COMPONENTS = 48
MAX_FITTED_VALUES = 2**24
NOISE_FLOOR = 3e-4  # of the strongest component's variance; weaker ones are not blown up
WAVES = 6  # per axis


class Whitening(nn.Module):
    """A patch's principal components, at unit variance: [..., patch size] → [..., components].

    Faint tints and textures then weigh as much as brightness. The statistics come from training
    images and each patch is scaled alone, so nothing passes from one patch to another.
    """

    mean: Tensor
    axes: Tensor

    def __init__(self, layout: ImageLayout) -> None:
        super().__init__()
        self.components = min(layout.patch_size, MAX_COMPONENTS)
        self.register_buffer("mean", torch.full((layout.patch_size,), 127.5))
        self.register_buffer("axes", torch.eye(layout.patch_size, self.components) / 64)

    def fit(self, cases: Cases) -> None:
        sample = cases.sample(max(self.components, MAX_FITTED_VALUES // cases.values.shape[1]), 0)
        patches = torch.tensor(sample.values, dtype=torch.float32).view(-1, len(self.mean))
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
