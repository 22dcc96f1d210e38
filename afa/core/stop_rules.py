"""Stop rules. Those that go by the probabilities alone can also cut a recorded trace."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from afa.core.parts import Part
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.core.state import State
from afa.core.tasks import Numbers

SMALLEST = 1e-12
COVERAGE = 0.9  # of a number's interval
LEAST_ERROR = 0.25  # of the spread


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

    @property
    def description(self) -> str:
        return f"the likeliest class is {100 * self.level:g}% probable"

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


@dataclass(frozen=True)
class Intervals(Part, kind="intervals"):
    """How many times its stated spread an error reaches, on cases that were held out.

    That is measured at several spreads. So the interval also holds for the cases that stop because
    theirs is small.
    """

    schema: Schema
    spreads: np.ndarray  # [groups], rising: see `Numbers.spread`
    below: np.ndarray  # [groups], at most 0
    above: np.ndarray  # [groups], at least 0
    error_line: tuple[float, float]  # the mean absolute error by the spread: its offset and slope

    @property
    def _numbers(self) -> Numbers:
        assert self.schema.numbers is not None
        return self.schema.numbers

    def expected_penalty(self, probabilities: np.ndarray) -> np.ndarray:
        """Measured, since coarse levels overstate a small error, and so hide a result's worth."""
        numbers, (offset, slope) = self._numbers, self.error_line
        spreads = numbers.spread(probabilities)
        errors = np.maximum(offset + slope * spreads, LEAST_ERROR * spreads)
        return (numbers.error_price or 1) * numbers.deviation * errors

    def of(self, probabilities: np.ndarray) -> np.ndarray:
        """[..., levels] → the low and high ends [2, ...]."""
        return self.around(self._numbers.decide(probabilities), self._numbers.spread(probabilities))

    def around(self, predictions: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        reaches = np.stack([np.interp(spreads, self.spreads, r) for r in (self.below, self.above)])
        ends = predictions + reaches * spreads * self._numbers.deviation
        return ends.clip(self._numbers.least, self._numbers.most)


@dataclass(frozen=True)
class Narrow(ProbabilityRule):
    intervals: Intervals
    width: float

    @property
    def description(self) -> str:
        return f"the interval is no wider than {self.width:,.15g}"

    def reached(self, probabilities: np.ndarray) -> np.ndarray:
        low, high = self.intervals.of(probabilities)
        return np.asarray(high - low <= self.width)


@dataclass(frozen=True)
class MarkedUp:
    """Go on only if that saves, net of prices, `markup` times the next one."""

    rule: Any  # with `expected_saving`: see `afa.stopping.price`
    markup: float

    def restrict(self, state: State, scores: np.ndarray) -> np.ndarray:
        scores = self.rule.restrict(state, scores)
        if (scores == -np.inf).all():
            return scores
        price = state.costs[np.arange(len(scores)), scores.argmax(axis=1)] / UNITS_PER_MONEY
        pays = self.rule.expected_saving(state, scores) > self.markup * price
        return np.where(pays[:, None], scores, -np.inf)
