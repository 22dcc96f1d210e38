"""Logistic regression on quantile-scaled columns."""

import warnings
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from afa.core.losses import softmax
from afa.core.parts import Part
from afa.models.scaling import NormalScores

ABSENT_CLASS_LOGIT = -15.0


@dataclass(frozen=True)
class Terms(Part, kind="linear_terms"):
    """A scaled value or one-hot categories for each column, and whether it is missing."""

    scaling: NormalScores
    categories: np.ndarray  # [columns]: 0 for an ordered column
    has_missing: np.ndarray  # [columns]: missing for some training case
    format_1_names: ClassVar[dict[str, str]] = {"gappy": "has_missing"}

    def blocks(self, values: np.ndarray) -> list[np.ndarray]:
        """[cases, columns] → per column, [cases, its terms]."""
        scaled = np.nan_to_num(self.scaling.transform(values))
        blocks = []
        for index, count in enumerate(self.categories):
            cells = values[:, index, None]
            terms = [cells == np.arange(count) if count else scaled[:, index, None]]
            if self.has_missing[index]:
                terms.append(np.isnan(cells))
            blocks.append(np.hstack(terms).astype(np.float32))
        return blocks

    def of_columns(self, columns: np.ndarray) -> "Terms":
        return Terms(
            self.scaling.of_columns(columns), self.categories[columns], self.has_missing[columns]
        )


@dataclass(frozen=True)
class Logistic(Part, kind="logistic"):
    terms: Terms
    weights: np.ndarray  # [terms + 1, classes]; the last row is the intercept

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        return softmax(self.logits(values), axis=1)

    def logits(self, values: np.ndarray) -> np.ndarray:
        return linear_logits(np.hstack(self.terms.blocks(values)), self.weights)


def linear_logits(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return design @ weights[:-1] + weights[-1]


def fit_weights(
    design: np.ndarray, labels: np.ndarray, classes: int, inverse_ridge: float = 0.3
) -> np.ndarray:
    """[cases, terms] → [terms + 1, classes], also when some classes have no case."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((design.shape[1] + 1, classes))
    seen = np.unique(labels)
    weights[-1, np.setdiff1d(np.arange(classes), seen)] = ABSENT_CLASS_LOGIT
    if len(seen) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(C=inverse_ridge, tol=1e-3).fit(design, labels)
        fitted = np.vstack([model.coef_.T, model.intercept_])
        weights[:, seen if len(seen) > 2 else seen[1:]] = fitted
    return weights
