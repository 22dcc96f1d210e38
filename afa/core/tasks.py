"""What is predicted: a class or a number. `Schema.task` is the one place that asks which.

Either way a predictor gives probabilities. A number's are over a few levels, ranges of its values,
so that every planner and stop rule serves both. The prediction is their mean.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from afa.core.layouts import Column

if TYPE_CHECKING:
    from afa.core.dataset import Cases
    from afa.core.schema import Label

TaskName = Literal["classification", "regression"]
Metric = Literal["auroc", "accuracy", "r2"]
METRIC_NAMES = {"auroc": "AUROC", "accuracy": "accuracy", "r2": "R²"}

# The log loss of levels does not know that they are ordered, so the squared error is added.
SQUARED_ERROR_WEIGHT = 4.0
CONFIDENCES = (0.999, 0.998, 0.995, 0.99, 0.98, 0.97, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6)
WIDTHS = (0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.7, 2.0, 2.2, 2.4, 2.7, 3.0)  # in standard deviations
SMALLEST_PROBABILITY = 1e-6


@dataclass(frozen=True, eq=False)
class Classes:
    classes: tuple["Label", ...]
    penalty_matrix: np.ndarray  # [true class, decided class]
    has_penalties: bool  # if not, every error counts 1
    name: ClassVar[TaskName] = "classification"
    level_name: ClassVar[str] = "confidence"  # what users call the level at which a case stops
    stop_levels: ClassVar[tuple[float, ...]] = CONFIDENCES  # each stops cases earlier

    @property
    def metric(self) -> Metric:
        return "auroc" if len(self.penalty_matrix) == 2 else "accuracy"

    def truth(self, cases: "Cases") -> np.ndarray:  # [cases]
        return cases.labels

    def with_truth(self, cases: "Cases", truth: np.ndarray) -> "Cases":
        return replace(cases, labels=truth.astype(np.int64))

    def label(self, decision: float | np.ndarray) -> "Label":
        """One result of `decide`, as the user's table would hold it."""
        return self.classes[int(decision)]

    def stop_level(self, confidence: float | None) -> float | None:
        """The user's, given the setting `evaluate.confidence`."""
        return confidence

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class of least expected penalty: [..., classes] → [...]."""
        return (probabilities @ self.penalty_matrix).argmin(axis=-1)

    def expected_penalty(self, probabilities: np.ndarray) -> np.ndarray:
        """Of deciding now: [..., classes] → [...]."""
        return (probabilities @ self.penalty_matrix.astype(np.float32)).min(axis=-1)

    def errors(self, truth: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        return (truth != decisions).astype(np.float64)

    def penalties(self, truth: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        return self.penalty_matrix[truth, decisions]

    def losses(self, probabilities: np.ndarray, cases: "Cases") -> np.ndarray:
        """What training and selection minimise: [cases, ..., classes] → [cases, ...]."""
        return log_loss(probabilities, cases.labels)


@dataclass(frozen=True)
class Numbers:
    """The user sets `error_price` and `width`. The rest describes the rows that were learned."""

    column: Column  # how the label is written
    means: tuple[float, ...]  # of each level, rising
    variances: tuple[float, ...]  # within each level
    shares: tuple[float, ...]
    least: float
    most: float
    error_price: float | None = None  # of each unit that a prediction is off
    width: float | None = None  # a case stops once its interval is no wider
    name: ClassVar[TaskName] = "regression"
    level_name: ClassVar[str] = "width"
    metric: ClassVar[Metric] = "r2"
    classes: ClassVar[tuple[()]] = ()  # users never see the levels

    @property
    def has_penalties(self) -> bool:
        return bool(self.error_price)

    @cached_property
    def mean(self) -> float:
        return float(np.dot(self.shares, self.means))

    @cached_property
    def deviation(self) -> float:
        squares = np.square(np.subtract(self.means, self.mean)) + self.variances
        return float(np.sqrt(np.dot(self.shares, squares)))

    @cached_property
    def positions(self) -> np.ndarray:
        """[levels]: their means, standardised."""
        return self.standardised(np.array(self.means))

    @property
    def stop_levels(self) -> tuple[float, ...]:
        return tuple(dict.fromkeys(float(f"{w * self.deviation:.2g}") for w in WIDTHS))

    def standardised(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers - self.mean) / self.deviation

    def truth(self, cases: "Cases") -> np.ndarray:
        assert cases.numbers is not None
        return cases.numbers

    def with_truth(self, cases: "Cases", truth: np.ndarray) -> "Cases":
        return replace(cases, numbers=truth)

    def label(self, decision: float | np.ndarray) -> "Label":
        return float(decision)

    def stop_level(self, confidence: float | None) -> float | None:
        """A width has its label's unit, so it is set with the data set."""
        return self.width

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.mean + self.deviation * (probabilities @ self.positions)

    def spread(self, probabilities: np.ndarray) -> np.ndarray:
        """The standard deviation that is left, as a share of the label's: [..., levels] → [...]."""
        return np.sqrt((probabilities * self._squares(probabilities)).sum(axis=-1))

    def expected_penalty(self, probabilities: np.ndarray) -> np.ndarray:
        errors = (probabilities * np.sqrt(self._squares(probabilities))).sum(axis=-1)
        return (self.error_price or 1) * self.deviation * errors

    def errors(self, truth: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        return np.abs(truth - decisions)

    def penalties(self, truth: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        return (self.error_price or 1) * self.errors(truth, decisions)

    def losses(self, probabilities: np.ndarray, cases: "Cases") -> np.ndarray:
        errors = ((probabilities @ self.positions).T - self.standardised(self.truth(cases))).T
        return log_loss(probabilities, cases.labels) + SQUARED_ERROR_WEIGHT * np.square(errors)

    def written(self, number: float) -> str:
        """To about a hundredth of the label's standard deviation."""
        return written(number, self.deviation)

    def _squares(self, probabilities: np.ndarray) -> np.ndarray:
        """The squared error to expect in each level, standardised: [..., levels]."""
        gaps = self.positions - (probabilities @ self.positions)[..., None]
        return np.square(gaps) + np.array(self.variances) / self.deviation**2


def decimals_for(deviation: float) -> int:
    return max(0, int(np.ceil(1.5 - np.log10(deviation))))


def written(number: float, deviation: float) -> str:
    return f"{number:z,.{decimals_for(deviation)}f}"


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    """SciPy's would add a quarter of a second to the start of every saved policy."""
    weights = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


def entropy(probabilities: np.ndarray) -> np.ndarray:
    """In nats: [..., classes] → [...]."""
    return -(probabilities * np.log(np.maximum(probabilities, 1e-12))).sum(axis=-1)


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[cases, ..., classes] and [cases] → [cases, ...]."""
    of_truth = probabilities[np.arange(len(labels)), ..., labels]
    return -np.log(np.maximum(of_truth, SMALLEST_PROBABILITY))
