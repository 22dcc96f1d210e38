"""A method is a policy together with the predictor that it decides by."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from afa.core.acquisition import Policy, Predictor, State, Trace, acquire
from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.schema import Schema


@dataclass(frozen=True)
class Method(Part, kind="method"):
    schema: Schema
    policy: Policy
    predictor: Predictor
    confidence: float | None = None  # stop once the likeliest class is this probable

    def score(self, state: State) -> Tensor:
        scores = self.policy.score(state)
        if self.confidence is None or state.probabilities is None:
            return scores
        confident = state.probabilities.amax(dim=1, keepdim=True) >= self.confidence
        return scores.masked_fill(confident, -torch.inf)

    def run(self, cases: Cases, budget: float | np.ndarray | None = None) -> Trace:
        return acquire(self.schema, self, self.predictor, cases, budget)

    def run_to_decisions(self, cases: Cases, budget: float | None = None) -> Trace:
        """Like `run`, but only the last probabilities count, which can spare the predictor."""
        unread = self.confidence is None and not getattr(self.policy, "reads_probabilities", True)
        return acquire(self.schema, self, self.predictor, cases, budget, predict_last=unread)

    def stopping_at(self, confidence: float | None) -> "Method":
        return replace(self, confidence=confidence)


def penalty_matrix(schema: Schema) -> np.ndarray:
    """[true class, decided class]; without penalties every error counts 1."""
    if schema.penalties is None:
        return 1 - np.eye(len(schema.classes))
    return np.array(schema.penalties, dtype=np.float64)


def decide(schema: Schema, probabilities: np.ndarray) -> np.ndarray:
    """The class of least expected penalty: [..., classes] → [...]."""
    return (probabilities @ penalty_matrix(schema)).argmin(axis=-1)
