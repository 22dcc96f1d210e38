"""A method of one's own: buy what parts the classes that are still likely, for the least money."""

from typing import Any

import numpy as np


class Relevance:
    name = "relevance"

    def fit(self, training: Any) -> None:
        values, labels = training.values, training.labels
        scaled = np.nan_to_num((values - np.nanmean(values, 0)) / (np.nanstd(values, 0) + 1e-9))
        members = np.eye(training.classes)[labels]  # [cases, classes]
        self.means = members.T @ scaled / (members.sum(axis=0)[:, None] + 1)  # [classes, columns]
        self.owners = np.eye(len(training.prices))[training.owners]  # [columns, features]

    def score(self, state: Any) -> np.ndarray:
        beliefs = state.probabilities  # [cases, classes]
        spread = beliefs @ self.means**2 - (beliefs @ self.means) ** 2  # [cases, columns]
        return spread @ self.owners / np.maximum(state.costs, 1e-9)
