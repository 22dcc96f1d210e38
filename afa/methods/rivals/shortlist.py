"""On a wide table the networks learn from a shortlist of the features, and ignore the others."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.prices import to_units
from afa.core.schema import Schema
from afa.models.scaling import category_counts
from afa.models.tables.trees import boost

SHORTEST = 64
CASES_PER_FEATURE = 32
FEATURES_PER_STEP = 2
MAX_CASES = 10_000
TREES = 240  # over all classes


@dataclass(frozen=True)
class Shortlist:
    whole: Schema
    features: np.ndarray  # [kept features], rising

    @staticmethod
    def of(dataset: Dataset, seed: int) -> "Shortlist":
        """The free features, those that trees gain most by per price, and all that they require."""
        schema, prices = dataset.schema, dataset.schema.price_list
        by_data = len(dataset.train) // CASES_PER_FEATURE
        length = prices.free.sum() + max(SHORTEST, by_data, FEATURES_PER_STEP * schema.most_steps)
        if length >= len(schema.features):
            return Shortlist(schema, np.arange(len(schema.features)))
        gains = np.bincount(schema.owners, _gains(schema, dataset.train.sample(MAX_CASES, seed)))
        worth = np.where(prices.free, np.inf, gains / np.maximum(prices.prices + prices.fees, 1))
        worth[prices.prices + prices.fees > to_units(schema.budget)] = -1
        kept = np.argsort(-worth, kind="stable")[:length].tolist()
        if schema.prerequisites:
            kept += schema.prerequisites.with_required(kept)
        return Shortlist(schema, np.unique(kept))

    @cached_property
    def columns(self) -> np.ndarray:  # [kept columns], rising
        return np.flatnonzero(np.isin(self.whole.owners, self.features))

    @cached_property
    def schema(self) -> Schema:
        features = tuple(self.whole.features[index] for index in self.features)
        columns = tuple(self.whole.columns[index] for index in self.columns)
        names = {feature.name for feature in features}
        required = tuple(one for one in self.whole.requirements if one.feature in names)
        return replace(
            self.whole, features=features, columns=columns, requirements=required, minutes=()
        )

    def narrowed(self, cases: Cases) -> Cases:
        return replace(cases, values=cases.values[:, self.columns])


def _gains(schema: Schema, cases: Cases) -> np.ndarray:  # [columns]
    classes = len(schema.classes)
    booster = boost(
        (cases.values, cases.labels),
        classes,
        category_counts(schema) > 0,
        rounds=max(10, TREES // max(classes, 4)),
        num_leaves=8,
        max_bin=31,
        feature_fraction=0.3,
    )
    return np.asarray(booster.feature_importance("gain"))
