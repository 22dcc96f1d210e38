"""Training the network of `network`, on every step of each rollout at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.network import KnownNetwork, basis
from afa.methods.refine.rollouts import Rollouts
from afa.models.backbone import load_weights, predictor_loss, weights_of
from afa.models.training import Losses, Run, shuffled_batches, train

FEWEST_KNOTS, MOST_KNOTS = 5, 16
SCALED_RANGE = 2.0
BEND_STIFFNESS = 3.0  # the prior holds bends this much closer to zero than slopes
STEPS_PER_CASE = 6
# An epoch has at least this many rollouts, so that a small table gets enough updates.
FEWEST_ROLLOUTS = 3500
# From this many cases on, the network trains longer, with less dropout.
TYPICAL_CASES, MOST_GROWTH = 4000, 8
DROPOUT, PRIOR = 0.25, 1.0
WIDTH, MOST_WIDTH = 64, 512  # the first grows with the root of the cases
MAX_VALIDATION_CASES = 2000


class TorchNetwork(nn.Module):
    def __init__(self, terms: tuple[int, int], classes: int, width: int, dropout: float) -> None:
        super().__init__()
        # Bends start at zero, so that little data gives a nearly linear model.
        table = torch.zeros(*terms, width)  # [covered, 1 + knots, width]
        table[:, 0] = 0.1 * torch.randn(len(table), width)
        self.table, self.bias = nn.Parameter(table), nn.Parameter(0.1 * torch.randn(width))
        self.second, self.head = nn.Linear(width, width), nn.Linear(width, classes)
        self.dropout = dropout

    def forward(self, terms: Tensor, known: Tensor) -> Tensor:
        """[cases, covered, 1 + knots] and [cases, steps, covered] → [cases, steps, classes]."""
        by_column = (terms.transpose(0, 1) @ self.table).transpose(0, 1)  # [cases, covered, width]
        hidden = (known @ by_column + self.bias).relu()
        if self.training:  # one draw per case serves all its steps
            hidden = hidden * F.dropout(torch.ones_like(hidden[:, :1]), self.dropout)
        logits: Tensor = self.head(self.second(hidden).relu())
        return logits


@dataclass(frozen=True)
class _Examples:
    schema: Schema
    terms: Tensor  # [cases, covered, 1 + knots]
    case_of: Tensor  # [rollouts]
    known_from: Tensor  # [rollouts, covered]
    lengths: Tensor  # [rollouts]
    labels: Tensor  # [rollouts]

    @staticmethod
    def of(rollouts: Rollouts, covered: CoveredColumns, knots: np.ndarray, run: Run) -> "_Examples":
        _, first, case_of = np.unique(rollouts.cases.ids, return_index=True, return_inverse=True)
        terms = basis(knots, covered.transform(rollouts.cases.values[first]))
        known_from = rollouts.known_from[:, covered.owners(rollouts.schema)]
        arrays = terms, case_of, known_from, rollouts.lengths, rollouts.cases.labels
        return _Examples(rollouts.schema, *(torch.as_tensor(a, device=run.device) for a in arrays))

    def loss(self, network: TorchNetwork, rows: Tensor, offsets: Tensor) -> Tensor:
        """On steps spread over each rollout, shifted by `offsets` [rows, 1] from 0 to 1."""
        count = min(STEPS_PER_CASE, int(self.lengths.max()) + 1)
        shares = ((torch.arange(count) + offsets) / count).to(self.terms.device)
        steps = (shares * (self.lengths[rows, None] + 1)).long()  # [rows, count]
        known = (self.known_from[rows, None] <= steps[..., None]).float()
        logits = network(self.terms[self.case_of[rows]], known)
        labels = self.labels[rows].repeat_interleave(count)
        return predictor_loss(self.schema, logits.flatten(0, 1), labels)


def fit_network(
    name: str,
    covered: CoveredColumns,
    rollouts: Rollouts,
    held_out: Rollouts | None,
    schedule: Schedule,
    effort: float,
    run: Run,
    start: KnownNetwork | None = None,
) -> KnownNetwork:
    """From `start` it trains half as long."""
    cases = len(np.unique(rollouts.cases.ids))
    growth = max(1.0, cases / TYPICAL_CASES)
    knots = start.knots if start else _knots(covered, rollouts, cases)
    width = 32 * max(1, round(WIDTH / 32 * (effort * max(1, cases / 2000)) ** 0.5))
    width = len(start.weights["bias"]) if start else min(width, MOST_WIDTH)
    shape = len(knots), knots.shape[1] + 1
    classes = len(rollouts.schema.classes)
    network = TorchNetwork(shape, classes, width, DROPOUT / growth**1.5)
    if start:
        load_weights(network, start.weights)
    network.to(run.device)
    stiffness = torch.full(shape, BEND_STIFFNESS, device=run.device)
    stiffness[:, 0] = 1
    stiffness[~np.isnan(covered.category_ranks[:, 0])] = 1
    training = _Examples.of(rollouts, covered, knots, run)
    count = max(len(rollouts.cases), FEWEST_ROLLOUTS)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for batch in shuffled_batches(count, schedule.batch_size):
            rows = batch % len(rollouts.cases)
            squares = network.second.weight.square().sum() + network.head.weight.square().sum()
            squares = squares + (network.table.square().sum(dim=2) * stiffness).sum()
            loss = training.loss(network, rows, torch.rand(len(rows), 1))
            yield {"predictor_loss": loss, "prior_loss": PRIOR / cases * squares / 2}

    validate = None
    if held_out:
        checking = _Examples.of(held_out, covered, knots, run)
        rows = torch.arange(min(len(held_out.cases), MAX_VALIDATION_CASES))

        def validate() -> float:
            return float(checking.loss(network, rows, rows[:, None] % 10 / 10))

    if rollouts.schema.numbers:  # its levels lie along one line, so they are as easy as two
        classes = 2
    share = effort * (0.5 if start else 1)
    longer = {
        "epochs": max(1, round(schedule.epochs * share * min(growth, classes / 2, 2))),
        "max_updates": max(
            1, round(schedule.max_updates * share * min(growth * (classes / 2) ** 0.5, MOST_GROWTH))
        ),
    }
    train(name, network, schedule.model_copy(update=longer), run, count, epoch_losses, validate)
    return KnownNetwork(covered, knots, weights_of(network))


def _knots(covered: CoveredColumns, rollouts: Rollouts, cases: int) -> np.ndarray:
    """[covered, knots]: at a column's values if they are few enough, else evenly spaced."""
    scores = covered.transform(rollouts.cases.sample(TYPICAL_CASES, 0).values)
    even = int(np.clip(cases ** (1 / 3) / 2.5, FEWEST_KNOTS, MOST_KNOTS))
    values = [np.unique(column[~np.isnan(column)]) for column in scores.T]
    limits = np.where(np.isnan(covered.category_ranks[:, 0]), even, MOST_KNOTS)
    spaced = np.linspace(-SCALED_RANGE, SCALED_RANGE, even)
    own = [v if 0 < len(v) <= most else spaced for v, most in zip(values, limits, strict=True)]
    count = max(2, *map(len, own))
    padded = [np.append(k, k[-1] + 1e3 * np.arange(1, count - len(k) + 1)) for k in own]
    return np.array(padded, dtype=np.float32)
