"""Fitting trees and linear models to classes, or to a number.

Both give logits [cases, outputs]. As the log odds of two classes are, a standardised number is
held as the second of two outputs less the first.
"""

from dataclasses import dataclass

import numpy as np

from afa.core.dataset import Cases
from afa.core.losses import log_loss, softmax
from afa.core.schema import Schema
from afa.core.tasks import Numbers
from afa.models.tables.logistic import fit_weights
from afa.models.tables.numbers import as_number


@dataclass(frozen=True)
class ClassObjective:
    schema: Schema

    @property
    def classes(self) -> int:
        """As `boost` takes it."""
        return len(self.schema.classes)

    def targets(self, cases: Cases) -> np.ndarray:
        return cases.labels

    def prior(self, targets: np.ndarray) -> np.ndarray:  # [outputs]
        return np.log(np.bincount(targets, minlength=self.classes) + 0.5)

    def linear(self, design: np.ndarray, targets: np.ndarray, inverse_ridge: float) -> np.ndarray:
        return fit_weights(design, targets, self.classes, inverse_ridge)

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:  # [cases]
        return log_loss(softmax(logits), targets)

    def penalties(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:  # [cases]
        return self.schema.task.penalties(targets, self.schema.task.decide(softmax(logits)))

    def residuals(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:  # [cases, any]
        return np.eye(self.classes)[targets] - softmax(logits)


@dataclass(frozen=True)
class NumberObjective:
    numbers: Numbers
    classes: None = None

    def targets(self, cases: Cases) -> np.ndarray:
        return self.numbers.standardised(self.numbers.truth(cases))

    def prior(self, targets: np.ndarray) -> np.ndarray:
        return np.array([0, targets.mean()])

    def linear(self, design: np.ndarray, targets: np.ndarray, inverse_ridge: float) -> np.ndarray:
        from sklearn.linear_model import Ridge

        model = Ridge(alpha=3 / inverse_ridge).fit(design, targets)
        return np.outer(np.append(model.coef_, model.intercept_), [0, 1])

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.square(as_number(logits) - targets)

    def penalties(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.numbers.deviation * self.numbers.penalties(targets, as_number(logits))

    def residuals(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (targets - as_number(logits))[:, None]


def objective_of(schema: Schema) -> ClassObjective | NumberObjective:
    return NumberObjective(schema.numbers) if schema.numbers else ClassObjective(schema)
