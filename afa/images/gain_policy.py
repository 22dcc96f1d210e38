"""A policy that learns which patch will tell it most, given the patches that it has seen."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.acquisition import State
from afa.images.backbone import ImageBackbone
from afa.images.patches import Positions
from afa.networks.backbone import Network
from afa.schema import Schema

HIDDEN = 192
PLACE = 64
LIST_BONUS = 0.1  # the list is left only for a patch that promises about 10% more


class GainPolicy(Network, kind="patch_gain_policy"):
    """Scores are the logs of each patch's expected information, up to a constant per case.

    Near ties go to the fixed list's patch for that step, so that cases share their paths and the
    predictor learns those well.
    """

    def __init__(self, schema: Schema, backbone: ImageBackbone, fixed_list: list[int]) -> None:
        super().__init__(schema, backbone=backbone, fixed_list=fixed_list)
        self.backbone, self.fixed_list = backbone, fixed_list
        self.bought = Positions(backbone.layout, PLACE)
        self.wanted = Positions(backbone.layout, PLACE)
        self.prior = nn.Parameter(torch.zeros(backbone.layout.patches))
        last = nn.Linear(HIDDEN, PLACE, bias=False)
        nn.init.zeros_(last.weight)
        self.mlp = nn.Sequential(
            nn.Linear(backbone.embedding_size + len(schema.classes) + PLACE, HIDDEN),
            nn.ReLU(inplace=True),
            nn.Linear(HIDDEN, HIDDEN),
            nn.ReLU(inplace=True),
            last,
        )

    def forward(self, embeddings: Tensor, probabilities: Tensor, masks: Tensor) -> Tensor:
        """[..., embedding], [..., classes] and [..., patches] → scores [..., patches]."""
        places = masks.float() @ self.bought() / 2
        query = self.mlp(torch.cat([embeddings, 4 * probabilities, places], dim=-1))
        return F.linear(query / PLACE**0.5, self.wanted(), self.prior).float()

    def score(self, state: State) -> Tensor:
        scores = self(*self.backbone.observe(state), state.mask.to(self.device))
        scores[:, self.fixed_list[state.step : state.step + 1]] += LIST_BONUS
        return scores.to(state.mask.device)
