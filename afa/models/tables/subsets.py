"""The better of LightGBM and logistic regression, on one fixed set of columns."""

from dataclasses import dataclass

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.losses import log_loss
from afa.core.parts import Part
from afa.models.scaling import NormalScores, category_counts
from afa.models.tables.logistic import Logistic, Terms, fit_weights
from afa.models.tables.trees import Trees, boost

MAX_TRAINING_CASES = 60_000
MAX_VALIDATION_CASES = 10_000
MAX_ROUNDS = 400
INVERSE_RIDGES = (0.03, 0.3, 3.0)


@dataclass(frozen=True)
class SubsetModel(Part, kind="subset_model"):
    columns: np.ndarray
    model: Trees | Logistic

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """[cases, all columns] → [cases, classes]."""
        return self.model.probabilities(values[:, self.columns])


class SubsetFitter:
    def __init__(self, dataset: Dataset, seed: int) -> None:
        self.train = dataset.train.sample(MAX_TRAINING_CASES, seed)
        self.validation = dataset.validation.sample(MAX_VALIDATION_CASES, seed)
        self.classes = len(dataset.schema.classes)
        values = self.train.values
        self.terms = Terms(
            NormalScores.fit(values), category_counts(dataset.schema), np.isnan(values).any(axis=0)
        )

    def fit(self, columns: np.ndarray, trees: Trees | None = None) -> SubsetModel:
        """Choose on validation log loss. Pass `trees` if they are already fitted."""

        def rows(cases: Cases) -> tuple[np.ndarray, np.ndarray]:
            return cases.values[:, columns], cases.labels

        (values, labels), held_out = rows(self.train), rows(self.validation)
        terms = self.terms.of_columns(columns)
        if trees is None:
            categorical = terms.categories > 0
            trees = Trees.of(
                boost((values, labels), self.classes, categorical, MAX_ROUNDS, held_out)
            )
        design = np.hstack(terms.blocks(values))
        models: list[Trees | Logistic] = [trees]
        for inverse_ridge in INVERSE_RIDGES:
            models.append(Logistic(terms, fit_weights(design, labels, self.classes, inverse_ridge)))
        best = min(models, key=lambda m: log_loss(m.probabilities(held_out[0]), held_out[1]).mean())
        return SubsetModel(columns, best)
