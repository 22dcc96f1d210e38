"""The refined policy: the most information per price, given what is known."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor

from afa.core.acquisition import Policy, State
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.methods.refine.forest import BINS, Forest, entropy_mass
from afa.methods.refine.gaussian import Gaussian

LOOKAHEAD_COLUMNS = 8
# Each later feature of the fixed list keeps this share of the lead of the one before it.
FADE, LISTED = 0.85, 20
# Keeps a gain of nothing above zero, so that the fixed list's lead still settles it.
SMALLEST_GAIN = 1e-6


@dataclass(frozen=True)
class PairLookahead(Part, kind="pair_lookahead"):
    """Values a leading column together with the best one to follow each of its outcomes."""

    schema: Schema
    forest: Forest

    @cached_property
    def _pairs(self) -> Tensor:
        """[classes, components, first bin * first column * second bin * second column]."""
        single = self.forest.histograms[..., :LOOKAHEAD_COLUMNS].flatten(2)
        return (single[..., None] * single[:, :, None]).flatten(2)

    @cached_property
    def features(self) -> Tensor:
        return torch.tensor(self.schema.owners[self.forest.covered.columns[:LOOKAHEAD_COLUMNS]])

    def rates(self, state: State) -> Tensor:
        """Information per unit of money over both purchases: [cases, leading columns]."""
        count = len(self.features)
        joint = self.forest.expect(state, self._pairs).unflatten(2, (BINS, count, BINS, count))
        first = joint[..., 0].sum(dim=4)  # [classes, cases, bin, column]
        chance, left = first.sum(dim=0), entropy_mass(first)
        first_gain = entropy_mass(self.forest.predict(state).T)[:, None] - left.sum(dim=1)
        next_gain = left[..., None] - entropy_mass(joint).sum(dim=3)  # [cases, bin, first, second]

        costs = state.costs[:, self.features].float()
        can_follow = ~state.mask[:, None, self.features] & (self.features[:, None] != self.features)
        if self.schema.priced:
            room = (state.budget - state.spent)[:, None, None]
            can_follow &= costs[:, :, None] + costs[:, None] <= room
        next_costs = costs.clamp(min=1)[:, None, None].expand_as(next_gain)
        best = (next_gain / next_costs).where(can_follow[:, None], -1.0).argmax(3, keepdim=True)
        follows = can_follow.any(dim=2)
        gain = first_gain + follows * next_gain.gather(3, best)[..., 0].sum(dim=1)
        cost = costs + follows * (chance * next_costs.gather(3, best)[..., 0]).sum(dim=1)
        return gain / cost.clamp(min=1)


@dataclass(frozen=True)
class Planner(Part, kind="planner"):
    """The fixed list's next feature counts `lead` times its gain, and later ones a little less."""

    schema: Schema
    models: list[Forest | Gaussian]  # their gains are averaged
    fixed_list: Policy
    lead: float
    lookahead: PairLookahead | None = None

    reads_probabilities: ClassVar[bool] = False

    @cached_property
    def _owners(self) -> Tensor:
        return torch.tensor(self.schema.owners[self.models[0].covered.columns])

    def score(self, state: State) -> Tensor:
        by_column = torch.stack([model.gains(state) for model in self.models]).mean(dim=0)
        # A panel's columns overlap, so all but its best count half.
        nothing = torch.zeros(state.mask.shape)
        owners = self._owners.expand_as(by_column)
        gains = nothing.scatter_add(1, owners, by_column)
        gains = (gains + nothing.scatter_reduce(1, owners, by_column, "amax")) / 2
        rates = gains.clamp(min=SMALLEST_GAIN) / state.costs.clamp(min=1)
        if self.lookahead:
            ahead = self.lookahead.rates(state)
            rates.scatter_reduce_(1, self.lookahead.features.expand_as(ahead), ahead, "amax")

        listed = self.fixed_list.score(state).masked_fill(~state.affordable, -torch.inf)
        top, upcoming = listed.topk(min(LISTED, listed.shape[1]))
        leads = 1 + (self.lead - 1) * FADE ** torch.arange(top.shape[1])
        return rates.scatter_reduce(1, upcoming, leads.where(top.isfinite(), 1.0), "prod")
