"""Fitting trees and linear models to classes, or to a number.

Both give logits [cases, outputs]. As the log odds of two classes are, a standardised number is
held as the second of two outputs less the first.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.tasks import Numbers, log_loss, softmax

TILTS = 401
SMALLEST_ERROR = 0.01


def linear_logits(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return design @ weights[:-1] + weights[-1]


def as_number(logits: np.ndarray) -> np.ndarray:
    """[cases, 2] → [cases], standardised."""
    return logits[:, 1] - logits[:, 0]


@dataclass(frozen=True)
class Spread(Part, kind="spread"):
    """The label's own distribution, narrowed to a model's error and tilted to its prediction."""

    schema: Schema
    error: float  # the mean squared one on held-out cases, as a share of the variance

    @property
    def numbers(self) -> Numbers:
        assert isinstance(self.schema.task, Numbers)
        return self.schema.task

    def around(self, predictions: np.ndarray) -> np.ndarray:
        """Standardised [cases] → probabilities [cases, levels] whose mean they are."""
        means, table = self._table
        columns = [np.interp(predictions, means, column) for column in table.T]
        return np.stack(columns, axis=1, dtype=np.float32)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        numbers = self.numbers
        positions, precision = numbers.positions, 1 / np.clip(self.error, SMALLEST_ERROR, 1)
        reach = np.arcsinh(np.abs(positions).max() + 10 / np.diff(positions).min())
        tilts = precision * np.sinh(np.linspace(-reach, reach, TILTS))[:, None]
        narrowed = np.log(numbers.shares) - (precision - 1) * positions**2 / 2
        table = softmax(narrowed + tilts * positions)  # [tilts, levels]
        means, distinct = np.unique((table @ positions).round(9), return_index=True)
        return means, table[distinct]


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
        """[cases, terms] → [terms + 1, classes], also when some classes have no case."""
        from scipy.optimize import minimize

        # Two classes share their log odds between two outputs, which halves the squares.
        ridges = np.append(
            np.full(design.shape[1], (1 + (self.classes == 2)) / inverse_ridge), 0.01
        )
        design = np.column_stack([design, np.ones(len(design), np.float32)])
        # On terms that are whitened by a bound on the curvature it takes a third of the steps.
        curvature = (design.T @ design).astype(np.float64) / (4 * self.classes) + np.diag(ridges)
        sizes, directions = np.linalg.eigh(curvature)
        whitening = directions / np.sqrt(sizes.clip(ridges.min()))
        terms, cells = (design @ whitening.astype(np.float32)).T, (targets, np.arange(len(targets)))
        penalty = whitening.T @ (ridges[:, None] * whitening)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = flat.reshape(self.classes, -1)
            errors, pulls = softmax(weights.astype(np.float32) @ terms, axis=0), weights @ penalty
            loss = np.vdot(pulls, weights) / 2 - np.log(errors[cells] + 1e-30).sum(dtype=np.float64)
            errors[cells] -= 1
            return loss, (errors @ terms.T + pulls).ravel()

        start, limits = np.zeros(self.classes * len(terms)), {"ftol": 1e-4, "maxiter": 60}
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=limits)
        return np.asarray(whitening @ found.x.reshape(self.classes, -1).T)

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:  # [cases]
        return log_loss(softmax(logits), targets)

    def penalties(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:  # [cases]
        return self.schema.task.penalties(targets, self.schema.task.decide(softmax(logits)))

    def residuals(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:  # [cases, any]
        return np.eye(self.classes)[targets] - softmax(logits)

    def spread(self, error: float) -> Spread | None:
        """What turns a model's outputs into probabilities, if they are not logits."""
        return None

    def explained(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """What Shapley values share out: [cases, classes] → [cases]."""
        return -log_loss(probabilities, labels)


@dataclass(frozen=True)
class NumberObjective:
    schema: Schema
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

    def spread(self, error: float) -> Spread | None:
        return Spread(self.schema, error)

    def explained(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.numbers.decide(probabilities)


def objective_of(schema: Schema) -> ClassObjective | NumberObjective:
    """The one place where models ask whether they predict classes or a number."""
    task = schema.task
    return NumberObjective(schema, task) if isinstance(task, Numbers) else ClassObjective(schema)
