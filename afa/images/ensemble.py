"""Several backbones as one predictor."""

from dataclasses import dataclass

import torch
from torch import Tensor

from afa.acquisition import State
from afa.networks.backbone import Backbone
from afa.parts import Part


@dataclass(frozen=True)
class BackboneEnsemble(Part, kind="backbone_ensemble"):
    members: list[Backbone]

    def predict(self, state: State) -> Tensor:
        beliefs = torch.stack([member.predict(state) for member in self.members])
        return beliefs.clamp(min=1e-12).log().mean(dim=0).softmax(dim=-1)
