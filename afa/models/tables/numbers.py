"""Models that predict a number, as predictors: they give its levels' probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afa.core.losses import softmax
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.models.tables.logistic import Logistic
from afa.models.tables.trees import Trees

TILTS = 401
SMALLEST_ERROR = 0.01


def as_number(logits: np.ndarray) -> np.ndarray:
    """[cases, 2] → [cases], standardised."""
    return logits[:, 1] - logits[:, 0]


@dataclass(frozen=True)
class Spread(Part, kind="spread"):
    """The label's own distribution, narrowed to a model's error and tilted to its prediction."""

    schema: Schema
    error: float  # the mean squared one on held-out cases, as a share of the variance

    def around(self, predictions: np.ndarray) -> np.ndarray:
        """Standardised [cases] → probabilities [cases, levels] whose mean they are."""
        means, table = self._table
        columns = [np.interp(predictions, means, column) for column in table.T]
        return np.stack(columns, axis=1, dtype=np.float32)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        numbers = self.schema.numbers
        assert numbers is not None
        positions, precision = numbers.positions, 1 / np.clip(self.error, SMALLEST_ERROR, 1)
        reach = np.arcsinh(np.abs(positions).max() + 10 / np.diff(positions).min())
        tilts = precision * np.sinh(np.linspace(-reach, reach, TILTS))[:, None]
        narrowed = np.log(numbers.shares) - (precision - 1) * positions**2 / 2
        table = softmax(narrowed + tilts * positions)  # [tilts, levels]
        means, distinct = np.unique((table @ positions).round(9), return_index=True)
        return means, table[distinct]


@dataclass(frozen=True)
class NumberModel(Part, kind="number_model"):
    """Regression trees and a ridge regression on one set of columns, blended."""

    columns: np.ndarray
    trees: Trees
    linear: Logistic
    share: float  # of the trees
    spread: Spread

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """[cases, all columns] → [cases, levels]."""
        own = values[:, self.columns]
        logits = self.share * self.trees.logits(own) + (1 - self.share) * self.linear.logits(own)
        return self.spread.around(as_number(logits))
