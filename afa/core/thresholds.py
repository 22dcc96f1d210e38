"""Stop rules that go by the class probabilities alone, and so can also cut a finished trace."""

from dataclasses import dataclass

import numpy as np

from afa.core.parts import Part
from afa.core.state import State

SMALLEST = 1e-12


class ProbabilityRule:
    def reached(self, probabilities: np.ndarray) -> np.ndarray:
        """Whether a case stops: [..., classes] → [...]."""
        raise NotImplementedError

    def restrict(self, state: State, scores: np.ndarray) -> np.ndarray:
        assert state.probabilities is not None
        return np.where(self.reached(state.probabilities)[:, None], -np.inf, scores)


@dataclass(frozen=True)
class Confidence(ProbabilityRule):
    """Stop once the likeliest class is this probable."""

    level: float

    def reached(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities.max(axis=-1) >= np.float32(self.level)) & (self.level < 1)


@dataclass(frozen=True)
class SensitivityRule(ProbabilityRule, Part, kind="sensitivity_rule"):
    """Decide `positive` from a threshold on, and stop once a case is `width` from it.

    Both are in log-odds. Lowering the threshold never loses a case that was caught, wherever it
    stops, which is what lets one order statistic bound the whole stopped policy's sensitivity.
    """

    positive: int
    threshold: float
    width: float
    budget: float  # the one that the threshold was set under
    # No case stops as positive under these log-odds, or a low threshold would flag all untested.
    early_from: float
    positives: int = 0  # the independent positive cases that it was set on
    promised: float = 0.0  # the sensitivity that they support; under the target if too few

    def reached(self, probabilities: np.ndarray) -> np.ndarray:
        odds = log_odds(probabilities, self.positive)
        sure_from = max(self.threshold + self.width, self.early_from)
        return (odds >= sure_from) | (odds < self.threshold - self.width)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        caught = log_odds(probabilities, self.positive) >= self.threshold
        return np.where(caught, self.positive, 1 - self.positive)


def log_odds(probabilities: np.ndarray, positive: int) -> np.ndarray:
    """[..., 2] → [...]."""
    logs = np.log(np.maximum(probabilities, SMALLEST, dtype=np.float64))
    return logs[..., positive] - logs[..., 1 - positive]
