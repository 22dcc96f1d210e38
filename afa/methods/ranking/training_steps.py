"""The loss that both stages share."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from afa.core.state import STOP
from afa.methods.ranking.sequences import Steps
from afa.methods.ranking.torch_transformer import TorchTransformer
from afa.models.backbone import predictor_loss
from afa.models.training import Feeder, Losses


class TrainingSteps:
    """Mask/target steps joined to their cases' values and labels."""

    def __init__(self, network: TorchTransformer, feeder: Feeder, steps: Steps) -> None:
        self.network, self.feeder = network, feeder
        by_id = feeder.cases.ids.argsort()
        self.rows = torch.tensor(by_id[np.searchsorted(feeder.cases.ids, steps.ids, sorter=by_id)])
        self.views, self.bought, self.targets, self.remaining = (
            torch.tensor(array, device=feeder.device)
            for array in (steps.views, steps.bought, steps.targets, steps.remaining)
        )

    def losses(self, batch: Tensor, window: int = 0) -> Losses:
        """The policy's and the predictor's cross-entropy on the sequences in `batch`."""
        rows, bought = self.rows[batch], self.bought[batch]
        values = self.feeder.values(rows, self.views[batch])
        # The predictor also learns from the last mask, which has no target.
        targets = F.pad(self.targets[batch], (0, 1), value=STOP)  # [batch, length + 1]
        reached = F.pad(bought != STOP, (1, 0), value=True)
        excluded = self._excluded(
            self.feeder.cases.values[rows.numpy()], bought, self.remaining[batch]
        )
        steps = None
        if 0 < window < targets.shape[1]:
            starts = (reached.sum(dim=1, keepdim=True) - window + 1).clamp(min=1)
            starts = (starts * torch.rand(len(batch), 1).to(starts.device)).long()
            steps = starts + torch.arange(window, device=starts.device)
            targets, reached = targets.gather(1, steps), reached.gather(1, steps)
            excluded = excluded.take_along_dim(steps[..., None], dim=1)

        feature_logits, class_logits = self.network.along(values, bought, steps)
        feature_logits = feature_logits.float().masked_fill(excluded, -1e9).flatten(0, 1)
        policy = F.cross_entropy(
            feature_logits, targets.flatten(), ignore_index=STOP, reduction="sum"
        )
        labels = self.feeder.labels[rows, None].masked_fill(~reached, STOP)
        return {
            "policy_loss": policy / (targets != STOP).sum().clamp(min=1),
            "predictor_loss": predictor_loss(
                self.network.backbone.schema, class_logits.float().flatten(0, 1), labels.flatten()
            ),
        }

    def _excluded(self, values: np.ndarray, bought: Tensor, remaining: Tensor) -> Tensor:
        """What the loop would pass over at each step: [batch, length + 1, features]."""
        schema, device = self.network.backbone.schema, bought.device
        count, length = len(schema.features), bought.shape[1]
        bought_at = bought.new_full((len(bought), count + 1), length)
        bought_at.scatter_(
            1, bought % (count + 1), torch.arange(length).to(bought).expand_as(bought)
        )
        excluded = bought_at[:, None, :count] < torch.arange(length + 1, device=device)[:, None]
        if schema.priced:
            prices = torch.tensor(schema.price_list.prices, device=device)
            excluded |= prices > F.pad(remaining, (0, 1))[..., None]
        for_sale = schema.layout.available(values) & ~schema.price_list.free
        return excluded | ~torch.tensor(for_sale, device=device)[:, None]
