"""What the acquisition loop asks of a method that orders in rounds."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from afa.core.prerequisites import Chains
from afa.core.state import State


@dataclass(frozen=True)
class Choices:
    """What a round may be made of."""

    scores: np.ndarray  # [cases, features]: the selector's; -inf for what is not allowed
    allowed: np.ndarray  # [cases, features]: now, or after prerequisites that time and money allow
    chains: Chains | None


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
