"""What a policy did with each row of a labelled table."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.schema import Schema


@dataclass(frozen=True)
class Decided:
    schema: Schema
    budget: float
    threshold: float | None  # for two classes: the positive one is decided from this probability
    labels: np.ndarray  # [cases]: classes or numbers, like the decisions
    decisions: np.ndarray  # [cases]
    probabilities: np.ndarray  # [cases, classes] float64
    spent: np.ndarray  # [cases]
    ends: np.ndarray | None = None  # [2, cases]: of a number's interval

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Decided":
        return replace(
            self,
            labels=self.labels[rows],
            decisions=self.decisions[rows],
            probabilities=self.probabilities[rows],
            spent=self.spent[rows],
            ends=None if self.ends is None else self.ends[:, rows],
        )

    @property
    def positive(self) -> int | None:
        """The class that sensitivity is about. There is none among more than two."""
        return self.schema.positive_class if self.schema.is_binary else None

    @property
    def covered(self) -> np.ndarray:  # [cases]
        assert self.ends is not None
        return (self.ends[0] <= self.labels) & (self.labels <= self.ends[1])

    @property
    def confusion(self) -> np.ndarray:
        """Counts: [true class, decided class]."""
        classes = len(self.schema.classes)
        pairs = self.labels * classes + self.decisions
        return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def run_policy(method: Method, budget: float, cases: Cases) -> Decided:
    schema = method.schema
    unlabelled = Cases.unlabelled(cases.values)
    probabilities, spent = np.empty((len(cases), len(schema.classes))), np.empty(len(cases))
    truth = schema.task.truth(cases)
    decisions = np.empty_like(truth)
    for rows in batch_slices(schema, len(cases)):
        trace = method.run_to_decisions(unlabelled[rows], budget)
        probabilities[rows], spent[rows] = trace.probabilities[:, -1], trace.spent[:, -1]
        decisions[rows] = method.decide(trace.probabilities[:, -1])
    threshold = method.threshold if schema.is_binary else None
    ends = method.intervals.of(probabilities) if method.intervals else None
    return Decided(schema, budget, threshold, truth, decisions, probabilities, spent, ends)
