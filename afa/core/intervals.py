"""A predicted number's interval, and stopping once that is narrow enough."""

from dataclasses import dataclass

import numpy as np

from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.thresholds import ProbabilityRule

COVERAGE = 0.9
LEAST_ERROR = 0.25  # of the spread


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

    def expected_penalty(self, probabilities: np.ndarray) -> np.ndarray:
        """Measured, since coarse levels overstate a small error, and so hide a result's worth."""
        numbers, (offset, slope) = self.schema.numbers, self.error_line
        assert numbers is not None
        spreads = numbers.spread(probabilities)
        errors = np.maximum(offset + slope * spreads, LEAST_ERROR * spreads)
        return (numbers.error_price or 1) * numbers.deviation * errors

    def of(self, probabilities: np.ndarray) -> np.ndarray:
        """[..., levels] → the low and high ends [2, ...]."""
        numbers = self.schema.numbers
        assert numbers is not None
        return self.around(numbers.decide(probabilities), numbers.spread(probabilities))

    def around(self, predictions: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        numbers = self.schema.numbers
        assert numbers is not None
        reaches = np.stack([np.interp(spreads, self.spreads, r) for r in (self.below, self.above)])
        ends = predictions + reaches * spreads * numbers.deviation
        return ends.clip(numbers.least, numbers.most)


@dataclass(frozen=True)
class Narrow(ProbabilityRule):
    intervals: Intervals
    width: float

    def reached(self, probabilities: np.ndarray) -> np.ndarray:
        low, high = self.intervals.of(probabilities)
        return np.asarray(high - low <= self.width)
