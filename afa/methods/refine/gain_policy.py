"""A selector that learns which patch will tell it most, given the patches that it has seen."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.schema import Schema
from afa.core.state import State
from afa.models.images.backbone import ImageBackbone
from afa.models.images.patches import Positions
from afa.models.images.stored_network import StoredNetwork

HIDDEN = 192
PLACE = 64
# In logs: what a patch on the fixed list is favoured by, and what the next one gets on top.
LISTED_BONUS, NEXT_BONUS = 0.5, 0.2


class GainPolicy(StoredNetwork, kind="patch_gain_policy"):
    """Scores are the logs of each patch's expected gain, up to a constant per case.

    It leaves the fixed list's order for a clear gain only, and the list itself for a large one, so
    that cases share their patches and the predictor learns those well.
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

    def bonus(self, masks: Tensor) -> Tensor:
        """[..., patches] → what is added to each score, of the same shape."""
        listed = torch.tensor(self.fixed_list, dtype=torch.long, device=masks.device)
        left = ~masks[..., listed]
        bonus = torch.zeros(masks.shape, device=masks.device)
        bonus[..., listed] = LISTED_BONUS + NEXT_BONUS * (left & (left.cumsum(dim=-1) == 1))
        return bonus

    @torch.no_grad()
    def score(self, state: State) -> np.ndarray:
        device, arrays = self.backbone.device, (*self.backbone.history(state)[-1], state.mask)
        embeddings, probabilities, masks = (torch.as_tensor(a, device=device) for a in arrays)
        # As in `ImageBackbone.read`: weights cast here would be kept for updates too.
        with torch.autocast(device.type, enabled=False):
            scores: Tensor = self(embeddings, probabilities, masks) + self.bonus(masks)
        return scores.cpu().numpy()
