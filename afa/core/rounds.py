"""What the acquisition loop asks of a method that orders in rounds."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from afa.core.prerequisites import Chains
from afa.core.state import STOP, State


@dataclass(frozen=True)
class Choices:
    """What a round may be made of."""

    scores: np.ndarray  # [cases, features]: the selector's; -inf for what is not allowed
    allowed: np.ndarray  # [cases, features]: now, or after prerequisites that time and money allow
    chains: Chains | None

    def best(self) -> "Plan":
        """A round of one: the most wanted feature, or a prerequisite of it."""
        scores = self.scores.copy()
        wanted = _highest(scores)
        scores[np.arange(len(scores)), wanted] = -np.inf
        first = wanted
        if self.chains is not None:
            first = self.chains.first_for(wanted, np.zeros_like(self.allowed))
        return Plan(first[:, None], wanted[:, None], _highest(scores))


def _highest(scores: np.ndarray) -> np.ndarray:
    """[cases, features] → [cases]: the first among equals; STOP where nothing is wanted."""
    best = scores.argmax(axis=1)
    return np.where(scores[np.arange(len(scores)), best] == -np.inf, STOP, best)


@dataclass(frozen=True)
class Plan:
    """One round, with the figures that it rests on."""

    features: np.ndarray  # [cases, most], padded with STOP; nothing else for a case that stops
    wanted: np.ndarray  # [cases, most]: each one itself, or the feature that requires it
    runner_up: np.ndarray  # [cases]: the first feature that was left out, or STOP
    saving: np.ndarray | None = None  # [cases]: of price plus penalty, against deciding now


class RoundPlanner(Protocol):
    @property
    def count(self) -> int:
        """The most rounds that a case may have."""

    def plan(self, state: State, choices: Choices) -> Plan:
        """The loop refuses a plan that breaks a rule."""
