"""How much of one feature another already tells."""

from dataclasses import dataclass

import numpy as np

from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.models.scaling import NormalScores, category_counts

MOST_FEATURES = 256


@dataclass(frozen=True)
class Overlap(Part, kind="feature_overlap"):
    features: np.ndarray  # [covered], sorted; any other overlaps with none
    shares: np.ndarray  # [covered, covered]: of the second's variance, which the first explains

    @staticmethod
    def fit(schema: Schema, cases: Cases, importance: np.ndarray) -> "Overlap":
        """By squared correlation of normal scores, for the features of most `importance`."""
        features = np.sort(np.argsort(-importance, kind="stable")[:MOST_FEATURES])
        slots = [schema.slots_of(feature) for feature in features]
        columns, sizes = np.concatenate(slots), np.array([len(own) for own in slots])
        values = cases.values[:, columns]
        for index in np.flatnonzero(category_counts(schema)[columns]):
            values[:, index] = _mean_labels(values[:, index], cases.labels)
        scores = np.nan_to_num(NormalScores.fit(values).transform(values))
        scores /= np.linalg.norm(scores, axis=0) + 1e-6
        starts = sizes.cumsum() - sizes
        best = np.maximum.reduceat(np.square(scores.T @ scores), starts, axis=0)
        shares = np.add.reduceat(best, starts, axis=1) / sizes
        return Overlap(features, shares.clip(max=0.999).astype(np.float32))

    def discount(self, worth: np.ndarray, ordered: np.ndarray) -> None:
        """Cut `worth` [cases, features] to what is still new beside `ordered` [cases]."""
        places = self.features.searchsorted(ordered).clip(max=len(self.features) - 1)
        covered = self.features[places] == ordered
        worth[:, self.features] *= 1 - self.shares[places] * covered[:, None]


def _mean_labels(categories: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An order for categories that is the same however they are spelt."""
    present = ~np.isnan(categories)
    codes = categories[present].astype(np.int64)
    means = np.bincount(codes, labels[present]) / np.maximum(np.bincount(codes), 1)
    ordered = categories.copy()
    ordered[present] = means[codes]
    return ordered
