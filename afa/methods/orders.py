"""Policies that follow an order: one for all, one per budget, a random one, or the ranking."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from afa.core.acquisition import State
from afa.core.parts import Part
from afa.methods.ranking.rankings import Rankings


def order_scores(order: list[int], features: int) -> Tensor:
    """[features]: falling along `order`, and -inf outside it."""
    scores = torch.full((features,), -torch.inf)
    scores[order] = -torch.arange(len(order), dtype=torch.float32)
    return scores


@dataclass(frozen=True)
class OrderPolicy(Part, kind="order_policy"):
    order: list[int]

    def score(self, state: State) -> Tensor:
        scores = order_scores(self.order, state.mask.shape[1])
        return scores.to(state.mask.device).expand_as(state.mask)


@dataclass(frozen=True)
class ListPerBudget(Part, kind="list_per_budget"):
    """Buys the dearest list that the budget covers."""

    orders: list[list[int]]
    costs: list[int]  # in units, rising from 0

    def score(self, state: State) -> Tensor:
        if id(self) not in state.memory:
            table = torch.stack([order_scores(o, state.mask.shape[1]) for o in self.orders])
            covered = torch.searchsorted(torch.tensor(self.costs), state.budget, right=True)
            state.memory[id(self)] = table[covered - 1]
        scores: Tensor = state.memory[id(self)]
        return scores


@dataclass(frozen=True)
class RandomPolicy:
    """A control. A case's order depends on its id and the seed alone, not on its batch."""

    seed: int

    def score(self, state: State) -> Tensor:
        if id(self) not in state.memory:
            features = state.mask.shape[1]
            cells = state.ids.cpu().numpy()[:, None] * features + np.arange(features)
            bits = cells.astype(np.uint64) + np.random.SeedSequence(self.seed).generate_state(1)
            for multiplier in np.random.SeedSequence(0).generate_state(3, np.uint64) | np.uint64(1):
                bits *= multiplier
                bits ^= bits >> np.uint64(32)
            state.memory[id(self)] = torch.tensor(bits / 2.0**64, device=state.mask.device).float()
        scores: Tensor = state.memory[id(self)]
        return scores


@dataclass(frozen=True)
class OraclePolicy:
    """A control that no one can deploy: rankings come from the label and the unbought values."""

    rankings: Rankings
    opening: list[int]

    def score(self, state: State) -> Tensor:
        if id(self) not in state.memory:
            places = self.rankings.places(state.ids.cpu().numpy())
            state.memory[id(self)] = priorities(places, self.opening).to(state.mask.device)
        scores: Tensor = state.memory[id(self)]
        return scores


@dataclass(frozen=True)
class Replay:
    """Makes recorded purchases again. A case's id is its row in `order`."""

    order: Tensor  # [cases, steps], padded with STOP

    def score(self, state: State) -> Tensor:
        wanted = self.order[state.ids, state.step : state.step + 1]  # no column past the end
        bought = (wanted[..., None] == torch.arange(state.mask.shape[1])).any(dim=1)
        return torch.where(bought, 0.0, -torch.inf)


def priorities(places: np.ndarray, opening: list[int]) -> Tensor:
    """Scores that follow the opening and then each case's ranking: [cases, features]."""
    scores = -torch.tensor(places, dtype=torch.float32)
    scores[:, opening] = torch.arange(len(opening), 0, -1, dtype=torch.float32)
    return scores
