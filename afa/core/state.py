"""What the acquisition loop shows to a method, and what it asks of one."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from afa.core.overlaps import Overlaps
    from afa.core.prerequisites import Chains

STOP = -1


@dataclass
class State:
    """All that a policy or predictor may see. Money is in units (see `afa.core.prices`)."""

    ids: np.ndarray  # [cases]: for controls and cross-fitting; never for a saved policy
    known: np.ndarray  # [cases, width] float32: NaN unless received, given or free
    mask: np.ndarray  # [cases, features]: received, free, or wholly known otherwise
    unavailable: np.ndarray  # [cases, features]: asked for, and not to be had
    order: np.ndarray  # [cases, step]: what each step received; STOP for nothing
    costs: np.ndarray  # [cases, features]: each price now, with unpaid fees and prerequisites
    budget: np.ndarray  # [cases]
    spent: np.ndarray  # [cases]
    active: np.ndarray  # [cases]: what is returned for stopped cases is ignored
    probabilities: np.ndarray | None = None  # [cases, classes]: the predictor's, for this step
    memory: dict[Any, Any] = field(default_factory=dict)  # caches, keyed by their owner's id
    given: np.ndarray | None = None  # [cases, width]: known from the start, though not free
    barred: np.ndarray | None = None  # [cases, features]: ruled out by other results or by rounds
    rounds_left: int | None = None  # with the one that is being planned; None without rounds

    @property
    def step(self) -> int:
        return int(self.order.shape[1])

    @property
    def purchases(self) -> np.ndarray:  # [cases]
        return (self.order != STOP).sum(axis=1)

    @property
    def affordable(self) -> np.ndarray:  # [cases, features]
        fits = ~self.mask & (self.costs <= (self.budget - self.spent)[:, None])
        return fits if self.barred is None else fits & ~self.barred

    def of_rows(self, rows: np.ndarray, memory: dict[Any, Any]) -> "State":
        """Some of the cases. `memory` must be the same for the same `rows` at every step."""
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays, memory=memory)


def reads_absence(*parts: object) -> bool:
    """Whether any of these selectors or predictors takes an unavailable feature as evidence."""
    return any(getattr(part, "reads_absence", False) for part in parts)


class Predictor(Protocol):
    def predict(self, state: State) -> np.ndarray:
        """Class probabilities [cases, classes]."""


class Selector(Protocol):
    def score(self, state: State) -> np.ndarray:
        """How much each feature is wanted [cases, features]; -inf for not at all.

        The loop orders the highest that is affordable and available (the first, among equals), and
        stops a case that has none. If that one lacks a prerequisite, the prerequisite is ordered.
        Called at most once per step, but a live case and a round skip steps.
        """


class StopRule(Protocol):
    def restrict(self, state: State, scores: np.ndarray) -> np.ndarray:
        """`scores` [cases, features], with -inf for what must not be ordered.

        They are already -inf for what the loop would pass over. It asks again whenever a feature
        turns out to be unavailable, so every purchase has passed the rule.
        """


@dataclass(frozen=True)
class Choices:
    """What a round may be made of."""

    scores: np.ndarray  # [cases, features]: the selector's; -inf for what is not allowed
    allowed: np.ndarray  # [cases, features]: now, or after prerequisites that time and money allow
    chains: "Chains | None"
    due: np.ndarray | None = None  # [cases, features]: mandatory, and to be ordered now
    reserved: np.ndarray | int = 0  # [cases], in units: for mandatory features that must wait
    overlaps: "Overlaps | None" = None

    def best(self) -> "Plan":
        """A round of one: the most wanted feature, or a prerequisite of it."""
        scores = self.scores.copy() if self.due is None else np.where(self.due, np.inf, self.scores)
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
