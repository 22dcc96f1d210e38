"""The loss that both policy stages share, and stage 1, which learns from the rankings' masks."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from afa.core.acquisition import STOP
from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.ranking.decision_transformer import DecisionTransformer
from afa.methods.ranking.rankings import availability
from afa.methods.ranking.sequences import Sequences, Steps
from afa.models.classifier import Classifier
from afa.models.training import Feeder, Losses, Run, shuffled_batches, train
from afa.settings import Stage1Settings


class Lesson:
    """Mask/target steps joined to their cases' values and labels."""

    def __init__(self, network: DecisionTransformer, feeder: Feeder, steps: Steps) -> None:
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
        excluded = self._excluded(values, bought, self.remaining[batch])
        steps = None
        if 0 < window < targets.shape[1]:
            starts = (reached.sum(dim=1, keepdim=True) - window + 1).clamp(min=1)
            starts = (starts * torch.rand(len(batch), 1).to(starts.device)).long()
            steps = starts + torch.arange(window, device=starts.device)
            targets, reached = targets.gather(1, steps), reached.gather(1, steps)
            excluded = excluded.take_along_dim(steps[..., None], dim=1)

        feature_logits, class_logits = self.network.teach(values, bought, steps)
        feature_logits = feature_logits.float().masked_fill(excluded, -1e9).flatten(0, 1)
        policy = F.cross_entropy(
            feature_logits, targets.flatten(), ignore_index=STOP, reduction="sum"
        )
        labels = self.feeder.labels[rows, None].masked_fill(~reached, STOP)
        return {
            "policy_loss": policy / (targets != STOP).sum().clamp(min=1),
            "predictor_loss": F.cross_entropy(
                class_logits.float().flatten(0, 1), labels.flatten(), ignore_index=STOP
            ),
        }

    def _excluded(self, values: Tensor, bought: Tensor, remaining: Tensor) -> Tensor:
        """What the loop would pass over at each step: [batch, length + 1, features]."""
        schema, device = self.network.schema, bought.device
        count, length = len(schema.features), bought.shape[1]
        bought_at = bought.new_full((len(bought), count + 1), length)
        bought_at.scatter_(
            1, bought % (count + 1), torch.arange(length).to(bought).expand_as(bought)
        )
        excluded = bought_at[:, None, :count] < torch.arange(length + 1, device=device)[:, None]
        if schema.priced:
            prices = torch.tensor(schema.price_list.prices, device=device)
            excluded |= prices > F.pad(remaining, (0, 1))[..., None]
        if not schema.image:
            for_sale = availability(schema, values.cpu().numpy()) & ~schema.price_list.free
            excluded |= ~torch.tensor(for_sale, device=device)[:, None]
        return excluded


def train_stage1(
    dataset: Dataset,
    classifier: Classifier,
    sequences: Sequences,
    settings: Stage1Settings,
    run: Run,
) -> Method:
    schema, schedule = dataset.schema, settings.schedule(dataset.schema)
    torch.manual_seed(run.seed)
    network = DecisionTransformer(
        schema,
        copy.deepcopy(classifier.backbone),
        sequences.opening,
        sequences.length + 1,
        settings.layers,
        settings.heads,
        settings.width,
        settings.context,
    ).to(run.device)
    feeder = Feeder(schema, dataset.train, run.device)
    lesson = Lesson(network, feeder, sequences.train)
    exam = Lesson(network, Feeder(schema, dataset.validation, run.device), sequences.validation)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for batch in shuffled_batches(len(sequences.train), schedule.batch_size):
            yield lesson.losses(batch, settings.window) | {
                "prior_loss": network.backbone.prior_loss()
            }

    def validate() -> float:
        batches = torch.arange(len(sequences.validation)).split(schedule.batch_size)
        total = sum(len(b) * float(sum(exam.losses(b).values())) for b in batches)
        return total / len(sequences.validation)

    # An epoch sees as many sequences as there are cases, whatever the number of views.
    cases = len(sequences.train) // feeder.views
    train("stage1", network, schedule, run, cases, epoch_losses, validate)
    return Method(schema, network, network.backbone)
