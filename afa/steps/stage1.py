"""Stage 1: the decision transformer learns from masks that follow the rankings."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.acquisition import acquire
from afa.core.dataset import Cases, Dataset
from afa.core.sections import Schedule
from afa.core.state import STOP
from afa.models.backbone import (
    Backbone,
    TorchLayers,
    all_steps,
    load_weights,
    predictor_loss,
    prefix_masks,
    weights_of,
)
from afa.models.classifier import Classifier
from afa.models.cross_fitting import Candidate
from afa.models.images.training import Muon, ShiftingFeeder
from afa.models.training import Feeder, Losses, Run, shuffled_batches, train
from afa.selectors.transformer import TOKENS_PER_STEP, DecisionTransformer, next_logits
from afa.steps.sequences import Sequences, Steps
from afa.steps.settings import Stage1Settings

MAX_VALIDATION_CASES = {"tables": 300, "images": 2000}
NEXT_CHOICE = 0.15  # of several targets, each counts this share of the one before it
CHECKED = 40  # after this many updates at the soonest


def train_stage1(
    dataset: Dataset,
    classifier: Classifier,
    sequences: Sequences,
    settings: Stage1Settings,
    run: Run,
) -> Candidate:
    schema = dataset.schema
    run.reseed()
    network = TorchTransformer(
        classifier.backbone.trainable(),
        opening=sequences.opening,
        steps=sequences.length + 1,
        layers=settings.layers,
        heads=settings.heads,
        width=settings.width,
        context=settings.context,
    ).to(run.device)
    schedule = network.backbone.affordable(settings.schedule(schema))
    feeder = feeder_for(network, dataset.train, run)
    training = TrainingSteps(network, feeder, sequences.train)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for batch in shuffled_batches(len(sequences.train), schedule.batch_size):
            losses = training.losses(batch, settings.window)
            yield losses | {"prior_loss": network.backbone.prior_loss()}

    # An epoch sees as many sequences as there are cases, whatever the number of views.
    cases = len(sequences.train) // feeder.views
    return train_stage("stage1", network, dataset, schedule, run, cases, epoch_losses)


def feeder_for(network: "TorchTransformer", cases: Cases, run: Run) -> Feeder:
    """Images are shifted under their masks, unless the layers that read them are frozen."""
    schema = network.backbone.schema
    if schema.image and all(weights.requires_grad for weights in network.parameters()):
        return ShiftingFeeder(schema, cases, run)
    return Feeder(schema, cases, run.device)


def train_stage(
    name: str,
    network: "TorchTransformer",
    dataset: Dataset,
    schedule: Schedule,
    run: Run,
    count: int,
    epoch_losses: Callable[[int], Iterator[Losses]],
) -> Candidate:
    """Checked on its own purchases: a ranking's masks would reward reading the label from them."""
    schema, most = dataset.schema, MAX_VALIDATION_CASES[dataset.schema.modality]
    cases = dataset.validation.sample(network.backbone.sample_size(most), run.seed)

    def validate() -> float:
        method, steps = network.as_method(), network.config["steps"] - 1
        trace = acquire(schema, method.selector, method.predictor, cases, max_steps=steps)
        return float(schema.task.losses(trace.probabilities, cases).mean())

    muon = Muon(network, schedule) if schema.image else None
    train(
        name, network, schedule, run, count, epoch_losses, validate, muon, updates_per_check=CHECKED
    )
    return network.as_method()


def _block(units: int) -> nn.ModuleDict:
    return nn.ModuleDict(
        {
            "attention_norm": nn.LayerNorm(units),
            "mlp_norm": nn.LayerNorm(units),
            "query": nn.Linear(units, units),
            "key_value": nn.Linear(units, 2 * units),
            "merge": nn.Linear(units, units),
            "mlp": nn.ModuleDict(
                {"0": nn.Linear(units, 2 * units), "2": nn.Linear(2 * units, units)}
            ),
        }
    )


class TorchTransformer(TorchLayers):
    """The weights of `next_logits`, and the masked network that it shares with the predictor."""

    def __init__(
        self,
        backbone: Backbone,
        opening: list[int],
        steps: int,
        layers: int,
        heads: int,
        width: int,
        context: int,
    ) -> None:
        sizes = {"steps": steps, "layers": layers, "heads": heads, "width": width}
        super().__init__()
        self.config: dict[str, Any] = {"opening": opening, "context": context, **sizes}
        self.backbone, schema = backbone, backbone.schema
        self.reward_token = nn.Linear(len(schema.classes), width)
        self.action_token = nn.Embedding(len(schema.features) + 1, width)
        self.state_token = nn.Linear(backbone.embedding_size, width)
        self.step_embedding = nn.Embedding(steps, width)
        for embedding in (self.action_token, self.step_embedding):
            nn.init.normal_(embedding.weight, std=0.1)
        self.blocks = nn.ModuleList(_block(width) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(schema.features)))

    @staticmethod
    def of(stored: DecisionTransformer) -> "TorchTransformer":
        config = stored.config | {"backbone": stored.config["backbone"].trainable()}
        network = TorchTransformer(**config)
        load_weights(network, stored.weights)
        return network.eval()

    def as_method(self) -> Candidate:
        backbone = self.backbone.runnable()
        weights = weights_of(self, leave_out=("backbone.",))
        selector = DecisionTransformer(self.config | {"backbone": backbone}, weights)
        return Candidate(backbone.schema, selector, backbone)

    def along(self, values: Tensor, order: Tensor, steps: Tensor | None) -> tuple[Tensor, Tensor]:
        """Feature and class logits at each prefix of `order`, or at `steps` [cases, window]."""
        states = self.backbone.embed_prefixes(values, order, steps)
        class_logits = self.backbone.head(states)
        actions = F.pad(order, (1, 0), value=STOP)
        if steps is None:
            steps = all_steps(order)[:1]
        else:
            actions = actions.gather(1, steps)
        step_of = torch.arange(TOKENS_PER_STEP * actions.shape[1]) // TOKENS_PER_STEP
        ages = (step_of[:, None] - step_of).to(order.device)  # [asking tokens, all tokens]
        feature_logits = next_logits(
            self,
            self.config,
            states=states,
            actions=actions,
            rewards=class_logits.detach().softmax(dim=-1),
            steps=steps,
            visible=(ages >= 0) & (ages < self.config["context"]),
        )
        return feature_logits, class_logits


class TrainingSteps:
    """Mask/target steps joined to their cases, for the loss that both stages share."""

    def __init__(self, network: TorchTransformer, feeder: Feeder, steps: Steps) -> None:
        self.network, self.feeder, self.schema = network, feeder, network.backbone.schema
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
        targets = self.targets[batch].view(*bought.shape, -1)
        targets = F.pad(targets, (0, 0, 0, 1), value=STOP)  # [batch, length + 1, choices]
        reached = F.pad(bought != STOP, (1, 0), value=True)
        excluded = self._excluded(rows, bought, self.remaining[batch])
        steps = None
        if 0 < window < targets.shape[1]:
            # Windows that would stick out are pushed in, or the ends would seldom be learned.
            last = (reached.sum(dim=1, keepdim=True) - window).clamp(min=0)
            draws = (last + 2 * window - 1) * torch.rand(len(batch), 1).to(last.device)
            starts = (draws.long() - window + 1).clamp(min=0).minimum(last)
            steps = starts + torch.arange(window, device=starts.device)
            cells = torch.arange(len(batch), device=steps.device)[:, None], steps
            targets, reached, excluded = targets[cells], reached[cells], excluded[cells]

        feature_logits, class_logits = self.network.along(values, bought, steps)
        logs = feature_logits.float().masked_fill(excluded, -1e9).log_softmax(dim=-1)
        shares = (targets != STOP) * NEXT_CHOICE ** torch.arange(
            targets.shape[2], device=logs.device
        )
        policy = -(logs.gather(2, targets.clamp(min=0)) * shares).sum()
        labels = self.feeder.labels[rows, None].masked_fill(~reached, STOP)
        return {
            "policy_loss": policy / shares.sum().clamp(min=1),
            "predictor_loss": predictor_loss(self.schema, class_logits.float(), labels),
        }

    def _excluded(self, rows: Tensor, bought: Tensor, remaining: Tensor) -> Tensor:
        """What the loop would pass over at each step: [batch, length + 1, features]."""
        schema, device = self.schema, bought.device
        excluded = prefix_masks(bought, all_steps(bought), len(schema.features))
        if schema.priced:
            prices = torch.tensor(schema.price_list.prices, device=device)
            excluded |= prices > F.pad(remaining, (0, 1))[..., None]
        values = self.feeder.cases.values[rows.numpy()]
        for_sale = schema.layout.available(values) & ~schema.price_list.free
        return excluded | ~torch.tensor(for_sale, device=device)[:, None]
