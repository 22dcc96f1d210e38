"""Training `Lookahead` by fitted value iteration, beside a predictor with the same first layer.

A training case has all its values, so every next purchase can be tried on it. What one tells is
how far it moves the predictor, which is far less noisy than a label. What a longer plan tells is
that, and the network's own estimate of the best shorter plan from there.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from afa.core.dataset import Cases
from afa.core.schema import Schema
from afa.models.backbone import gumbel_like, predictor_loss, weights_of
from afa.models.settings import table_schedule
from afa.models.tables.columns import CoveredColumns
from afa.models.tables.network import KnownNetwork, basis
from afa.models.training import Losses, Run, shuffled_batches, train
from afa.selectors.information_gain.lookahead import (
    DISCOUNTS,
    HORIZON,
    Lookahead,
    plans,
    relative_prices,
)
from afa.selectors.information_gain.predictor import STEPS_PER_CASE, knots_of, known_mlp
from afa.selectors.information_gain.rollouts import MAX_STEPS

UNITS, BATCH_SIZE, LEARNING_RATE = 64, 256, 8e-3
TRIED_PER_BATCH = 2000  # purchases
AT_RANDOM = 0.15  # the share of cases that explore
SMALLEST_GAIN = 1e-4  # nats: errors count relative to the best gain of their case, or to this
SLOPE_SCALE = 5  # a network that starts nearly linear is slow to find interactions
EXCLUDED = -1e3


class _Planning:
    def __init__(self, schema: Schema, covered: CoveredColumns, cases: Cases) -> None:
        self.schema, self.knots = schema, knots_of(covered, cases)
        self.terms = torch.tensor(basis(self.knots, covered.transform(cases.values)))
        self.labels, free = torch.tensor(cases.labels), schema.price_list.free
        shows = schema.shown(np.eye(len(free), dtype=np.float32))[:, covered.slots]
        self.features = np.flatnonzero(shows.any(axis=1) & ~free)
        self.shows = torch.tensor(shows[self.features])  # [features, covered]
        self.at_start = torch.tensor(shows[free].any(axis=0)).float()  # [covered]
        self.prices = torch.tensor(relative_prices(schema, self.features)[0])
        self.length = min(schema.most_steps, len(self.features), MAX_STEPS)
        self.network = known_mlp(schema, covered, self.knots, UNITS, 0, len(cases))
        self.network.planning = nn.Linear(UNITS, UNITS)
        self.network.plans = outputs = nn.Linear(UNITS, 2 * HORIZON * len(self.features))
        with torch.no_grad():  # small gains, and later purchases at the typical price
            self.network.table.mul_(SLOPE_SCALE)
            outputs.weight.zero_()
            outputs.bias.view(2, -1).copy_(torch.tensor([[-3.0], [0.0]]))

    def losses(self, rows: Tensor) -> Losses:
        network = self.network
        by_column = (self.terms[rows].transpose(0, 1) @ network.table).transpose(0, 1)
        masks = self._masks(by_column)  # [cases, steps, features]
        sums = self._known(masks) @ by_column + network.bias  # [cases, steps, units]
        some = torch.arange(min(len(rows), 1 + TRIED_PER_BATCH // len(self.features)))
        at = some, torch.randint(max(1, masks.shape[1] - 1), some.shape)
        return {
            "predictor_loss": predictor_loss(
                self.schema, network.classify(sums), self.labels[rows]
            ),
            "plan_loss": self._plan_loss(sums[at], masks[at], by_column[: len(some)].detach()),
            "prior_loss": network.prior_loss(),
        }

    def _known(self, masks: Tensor) -> Tensor:  # [..., features] → [..., covered]
        return (masks @ self.shows + self.at_start).clamp(max=1)

    def _estimates(self, sums: Tensor) -> tuple[Tensor, Tensor]:
        """Each plan's information and whole price: [..., horizons, features] each."""
        gains, later = plans(self.network, sums).clamp(-20, 5).exp().unbind(-3)
        return gains, self.prices + later * torch.arange(HORIZON)[:, None]

    @torch.no_grad()
    def _masks(self, by_column: Tensor) -> Tensor:
        """Along the network's own choices, with noise; more often after few purchases."""
        count = len(by_column)
        shares = (torch.arange(STEPS_PER_CASE) + torch.rand(STEPS_PER_CASE)) / STEPS_PER_CASE
        sizes = (shares**1.5 * (self.length + 1)).long().unique()
        noise = torch.where(torch.rand(count, 1) < AT_RANDOM, 10, torch.rand(count, 1))
        masks = [torch.zeros(count, len(self.features))]
        for more in sizes.diff(prepend=torch.zeros(1).long()).tolist():
            sums = (self._known(masks[-1])[:, None] @ by_column)[:, 0] + self.network.bias
            gains, prices = self._estimates(sums)
            wanted = (torch.tensor(DISCOUNTS) * gains / prices).amax(dim=1).log()
            wanted += noise * gumbel_like(wanted) + EXCLUDED * masks[-1]
            masks.append(masks[-1].scatter(1, wanted.topk(more).indices, 1))
        return torch.stack(masks[1:], dim=1)

    def _plan_loss(self, sums: Tensor, mask: Tensor, by_column: Tensor) -> Tensor:
        """Poisson losses, whose least is at the mean. Of one step [cases, ...] of each case."""
        logs, is_open = plans(self.network, sums), 1 - mask[:, None, None]
        with torch.no_grad():
            added = self.shows * (1 - self._known(mask))[:, None]  # [cases, features, covered]
            after = sums[:, None] + added @ by_column  # [cases, features, units]
            old, new = (self.network.classify(s).log_softmax(-1) for s in (sums[:, None], after))
            told = (new.exp() * (new - old)).sum(dim=-1, keepdim=True).clamp(min=0)
            if numbers := self.schema.numbers:  # half a squared shift is a normal's divergence
                shifts = (new.exp() - old.exp()) @ new.new_tensor(numbers.positions)
                told = shifts.square()[..., None] / 2
            gains, prices = (figure[:, :, :-1] for figure in self._estimates(after))
            gains = gains * (1 - mask[:, None] - torch.eye(mask.shape[1])).clamp(min=0)[:, :, None]
            best = (gains / prices).argmax(dim=-1, keepdim=True)  # [cases, features, later, 1]
            gain, price = (figure.gather(-1, best)[..., 0] for figure in (gains, prices))
            mean_price = torch.cat([torch.ones_like(told), price / torch.arange(1, HORIZON)], -1)
            targets = torch.stack([torch.cat([told, told + gain], -1), mean_price], 1).mT
            scale = (logs + EXCLUDED * (1 - is_open)).amax(dim=-1, keepdim=True).exp()
        logs = logs * is_open
        losses = (logs.exp() - targets * logs) * is_open / (scale + SMALLEST_GAIN)
        return losses.mean()  # more weight would hold the predictor back


def fit_lookahead(
    schema: Schema, covered: CoveredColumns, cases: Cases, updates: int, run: Run
) -> Lookahead:
    """On the CPU, as its many small steps would only wait for a card."""
    planning = _Planning(schema, covered, cases)

    def epoch_losses(_: int) -> Iterator[Losses]:
        return map(planning.losses, shuffled_batches(len(cases), BATCH_SIZE))

    schedule = table_schedule(updates, updates, LEARNING_RATE, BATCH_SIZE)
    on_cpu = Run(run.seed, resume=run.resume, histories=run.histories)
    train("lookahead", planning.network, schedule, on_cpu, len(cases), epoch_losses)
    network = KnownNetwork(covered, planning.knots, weights_of(planning.network))
    return Lookahead(schema, network, planning.features)
